//! Benchmarks OpenSHMEM libraries beside each other and the hardware floor.
