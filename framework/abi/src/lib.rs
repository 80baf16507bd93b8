//! The frozen binary interface between oxshmem and its plugins.
