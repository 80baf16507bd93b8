/* What the two halves of the benchmark share. */
#ifndef TIMING_H
#define TIMING_H

#include <shmemx.h>
#include <stdio.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "contender.h"

constexpr size_t MIB = 1 << 20;
constexpr int TURNS = 11, MOST_PES = 8;

typedef std::function<void()> Launch;

inline void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "in_kernel: %s\n", what);
        shmem_global_exit(1);
    }
}

inline void check(cudaError_t status) {
    require(status == cudaSuccess, cudaGetErrorString(status));
}

/* The median microseconds of each on the host's clock, in turns, after a turn that does not count. */
inline std::vector<double> by_the_clock(std::vector<Launch> works, Launch before = [] {}) {
    std::vector<std::vector<double>> times(works.size());
    for (int turn = 0; turn <= TURNS; turn++) {
        for (size_t i = 0; i < works.size(); i++) {
            before();
            auto start = std::chrono::steady_clock::now();
            works[i]();
            times[i].push_back((std::chrono::steady_clock::now() - start).count() / 1e3);
        }
    }
    std::vector<double> medians;
    for (auto &all : times) {
        std::sort(all.begin() + 1, all.end());
        medians.push_back(all[1 + TURNS / 2]);
    }
    return medians;
}

/* Both are collective. */
void measure_together(Contender ours, Contender theirs);
void measure_ping_pong(Contender ours);

#endif
