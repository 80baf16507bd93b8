/* Set-up, the symmetric heap, teams and contexts. */

OXSHMEM_ROUTINE(void, shmem_init, (void))
OXSHMEM_ROUTINE(int, shmem_init_thread, (int _requested, int *_provided))
OXSHMEM_ROUTINE(void, shmem_finalize, (void))
OXSHMEM_ROUTINE(OXSHMEM_NORETURN void, shmem_global_exit, (int _status))
OXSHMEM_ROUTINE(void, shmem_query_initialized, (int *_initialized))
OXSHMEM_ROUTINE(void, shmem_query_thread, (int *_provided))
OXSHMEM_ROUTINE(int, shmem_my_pe, (void))
OXSHMEM_ROUTINE(int, shmem_n_pes, (void))
OXSHMEM_ROUTINE(int, shmem_pe_accessible, (int _pe))
OXSHMEM_ROUTINE(int, shmem_addr_accessible, (const void *_addr, int _pe))
OXSHMEM_ROUTINE(void *, shmem_ptr, (const void *_dest, int _pe))
OXSHMEM_ROUTINE(void, shmem_info_get_version, (int *_major, int *_minor))
OXSHMEM_ROUTINE(void, shmem_info_get_name, (char *_name))
OXSHMEM_ROUTINE(void, shmem_pcontrol, (int _level, ...))

OXSHMEM_ROUTINE(void *, shmem_malloc, (size_t _size))
OXSHMEM_ROUTINE(void *, shmem_malloc_with_hints, (size_t _size, long _hints))
OXSHMEM_ROUTINE(void *, shmem_calloc, (size_t _count, size_t _size))
OXSHMEM_ROUTINE(void *, shmem_align, (size_t _alignment, size_t _size))
OXSHMEM_ROUTINE(void *, shmem_realloc, (void *_ptr, size_t _size))
OXSHMEM_ROUTINE(void, shmem_free, (void *_ptr))

OXSHMEM_ROUTINE(int, shmem_team_my_pe, (shmem_team_t _team))
OXSHMEM_ROUTINE(int, shmem_team_n_pes, (shmem_team_t _team))
OXSHMEM_ROUTINE(int, shmem_team_get_config,
                (shmem_team_t _team, long _config_mask, shmem_team_config_t *_config))
OXSHMEM_ROUTINE(int, shmem_team_translate_pe,
                (shmem_team_t _src_team, int _src_pe, shmem_team_t _dest_team))
OXSHMEM_ROUTINE(void *, shmem_team_ptr, (shmem_team_t _team, const void *_dest, int _pe))
OXSHMEM_ROUTINE(int, shmem_team_split_strided,
                (shmem_team_t _parent_team, int _start, int _stride, int _size,
                 const shmem_team_config_t *_config, long _config_mask, shmem_team_t *_new_team))
OXSHMEM_ROUTINE(int, shmem_team_split_2d,
                (shmem_team_t _parent_team, int _xrange,
                 const shmem_team_config_t *_xaxis_config, long _xaxis_mask, shmem_team_t *_xaxis_team,
                 const shmem_team_config_t *_yaxis_config, long _yaxis_mask, shmem_team_t *_yaxis_team))
OXSHMEM_ROUTINE(void, shmem_team_destroy, (shmem_team_t _team))

OXSHMEM_ROUTINE(int, shmem_ctx_create, (long _options, shmem_ctx_t *_ctx))
OXSHMEM_ROUTINE(int, shmem_team_create_ctx, (shmem_team_t _team, long _options, shmem_ctx_t *_ctx))
OXSHMEM_ROUTINE(void, shmem_ctx_destroy, (shmem_ctx_t _ctx))
OXSHMEM_ROUTINE(int, shmem_ctx_get_team, (shmem_ctx_t _ctx, shmem_team_t *_team))
OXSHMEM_ROUTINE(void, shmem_ctx_session_start,
                (shmem_ctx_t _ctx, long _options, const shmem_ctx_session_config_t *_config,
                 long _config_mask))
OXSHMEM_ROUTINE(void, shmem_ctx_session_stop, (shmem_ctx_t _ctx))
