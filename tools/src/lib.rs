//! The oshrun, oshcc and oshinfo commands.
