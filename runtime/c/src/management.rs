//! The symmetric heap, teams and contexts.

use std::ffi::{c_int, c_long, c_void};

use runtime::routines::{Call, CtxHandle, TeamHandle, Unused, contexts, memory, teams};

use crate::arguments::{Symmetric, pointer};

macro_rules! heap {
    ($malloc:literal, $align:literal, $realloc:literal, $free:literal) => {
        export! {
            fn [$malloc](routine, size: usize) -> *mut u8 {
                pointer(memory::allocate(routine, size, 1, false))
            }
            fn [$align](routine, alignment: usize, size: usize) -> *mut u8 {
                pointer(memory::allocate(routine, size, alignment, false))
            }
            fn [$realloc](routine, block: usize, size: usize) -> *mut u8 {
                pointer(memory::reallocate(routine, block, size))
            }
            fn [$free](routine, block: usize) {
                memory::free(routine, block)
            }
        }
    };
}

heap!("shmem_malloc", "shmem_align", "shmem_realloc", "shmem_free");
heap!("shmalloc", "shmemalign", "shrealloc", "shfree");

export! {
    fn ["shmem_calloc"](routine, count: usize, size: usize) -> *mut u8 {
        pointer(memory::allocate(routine, count.saturating_mul(size), 1, true))
    }
    fn ["shmem_malloc_with_hints"](routine, size: usize, _hints: c_long) -> *mut u8 {
        pointer(memory::allocate(routine, size, 1, false))
    }
    fn ["shmem_ptr"](routine, address: Symmetric, pe: c_int) -> *mut u8 {
        pointer(memory::pointer(routine, TeamHandle::WORLD, address, pe))
    }
    fn ["shmem_team_ptr"](routine, team: TeamHandle, address: Symmetric, pe: c_int) -> *mut u8 {
        pointer(memory::pointer(routine, team, address, pe))
    }
    fn ["shmem_addr_accessible"](routine, address: Symmetric, pe: c_int) -> c_int {
        memory::is_accessible(routine, Some(address), pe).into()
    }
    fn ["shmem_pe_accessible"](routine, pe: c_int) -> c_int {
        memory::is_accessible(routine, None, pe).into()
    }
}

/// `shmem_team_config_t`.
#[repr(C)]
struct TeamConfig {
    num_contexts: c_int,
}

const TEAM_NUM_CONTEXTS: c_long = 1;

/// `config` is valid if the mask selects any of it.
unsafe fn num_contexts(config: *const TeamConfig, mask: c_long) -> c_int {
    if mask & TEAM_NUM_CONTEXTS == 0 {
        return 0;
    }
    // SAFETY: as the caller promises.
    unsafe { config.as_ref() }.map_or(0, |config| config.num_contexts)
}

/// Writes the handle, or `invalid`, to the caller's variable, and gives the routine's status.
unsafe fn hand_over<T>(variable: *mut T, handle: Option<T>, invalid: T) -> c_int {
    let status = handle.is_none().into();
    // SAFETY: the caller's variable is valid.
    unsafe { variable.write(handle.unwrap_or(invalid)) };
    status
}

export! {
    fn ["shmem_team_my_pe"](routine, team: TeamHandle) -> c_int {
        teams::pe(routine, team).unwrap_or(-1)
    }
    fn ["shmem_team_n_pes"](routine, team: TeamHandle) -> c_int {
        teams::n_pes(routine, team).unwrap_or(-1)
    }
    fn ["shmem_team_translate_pe"](routine, from: TeamHandle, pe: c_int, to: TeamHandle) -> c_int {
        teams::translate(routine, from, pe, to).unwrap_or(-1)
    }
    fn ["shmem_team_get_config"](routine, team: TeamHandle, mask: c_long, config: *mut TeamConfig) -> c_int {
        let Some(num_contexts) = teams::num_contexts(routine, team) else {
            return 1;
        };
        if mask & TEAM_NUM_CONTEXTS != 0 {
            config.write(TeamConfig { num_contexts });
        }
        0
    }
    fn ["shmem_team_split_strided"](
        routine, parent: TeamHandle, start: c_int, stride: c_int, size: c_int, config: *const TeamConfig, mask: c_long, team: *mut TeamHandle
    ) -> c_int {
        let split = teams::split_strided(routine, parent, [start, stride, size], num_contexts(config, mask));
        hand_over(team, split.map(|[team]| team), TeamHandle::INVALID)
    }
    fn ["shmem_team_split_2d"](
        routine, parent: TeamHandle, width: c_int,
        row_config: *const TeamConfig, row_mask: c_long, row: *mut TeamHandle,
        column_config: *const TeamConfig, column_mask: c_long, column: *mut TeamHandle
    ) -> c_int {
        let contexts = [num_contexts(row_config, row_mask), num_contexts(column_config, column_mask)];
        let split = teams::split_2d::<2>(routine, parent, width, contexts);
        hand_over(row, split.map(|both| both[0]), TeamHandle::INVALID);
        hand_over(column, split.map(|both| both[1]), TeamHandle::INVALID)
    }
    fn ["shmem_team_destroy"](routine, team: TeamHandle) {
        teams::destroy(routine, team, Unused::vouch())
    }
    fn ["shmem_ctx_create"](routine, options: c_long, ctx: *mut CtxHandle) -> c_int {
        hand_over(ctx, contexts::create(routine, TeamHandle::WORLD, options), CtxHandle::INVALID)
    }
    fn ["shmem_team_create_ctx"](routine, team: TeamHandle, options: c_long, ctx: *mut CtxHandle) -> c_int {
        hand_over(ctx, contexts::create(routine, team, options), CtxHandle::INVALID)
    }
    fn ["shmem_ctx_destroy"](routine, ctx: CtxHandle) {
        contexts::destroy(Call { routine, ctx }, Unused::vouch())
    }
    fn ["shmem_ctx_get_team"](routine, ctx: CtxHandle, team: *mut TeamHandle) -> c_int {
        hand_over(team, contexts::team(Call { routine, ctx }), TeamHandle::INVALID)
    }
    fn ["shmem_ctx_session_start"](routine, ctx: CtxHandle, _options: c_long, _config: *const c_void, _mask: c_long) {
        contexts::session(Call { routine, ctx })
    }
    fn ["shmem_ctx_session_stop"](routine, ctx: CtxHandle) {
        contexts::session(Call { routine, ctx })
    }
}
