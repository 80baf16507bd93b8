//! The connection between a PE and its launcher.
