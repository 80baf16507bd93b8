! Calls every Fortran routine, on saved variables, common blocks and the heap.
#define CHECK(condition) if (.not. (condition)) call fail(__LINE__)
#define EVERYONE 0, 0, npes
#define ROUND call shmem_barrier_all()

#define FILL(T) block; T, save :: a(6), b(6); a = [(10 * me + i, i = 1, 6)]; b = 0; ROUND
#define DONE(expected) call shmem_quiet(); ROUND; CHECK(all(b == expected)); end block
#define COPIES(T, PUT, GET) FILL(T); call PUT(b, a, 2, right); call GET(b(4), a, 2, left); DONE(([l + 1, l + 2, 0, l + 1, l + 2, 0]))
#define STRIDES(T, PUT, GET) FILL(T); call PUT(b, a, 2, 3, 2, right); call GET(b(2), a, 4, 1, 2, left); DONE(([l + 1, l + 1, l + 4, 0, 0, l + 2]))
#define MOVES(T, PUT, GET, PUT_NBI, GET_NBI, IPUT, IGET) COPIES(T, PUT, GET); COPIES(T, PUT_NBI, GET_NBI); STRIDES(T, IPUT, IGET)
#define REDUCES(T, ROUTINE, expected) FILL(T); call ROUTINE(b, a, 1, EVERYONE, work, sync); DONE(([expected, 0, 0, 0, 0, 0]))
#define ARITHMETIC(T, SUM_TO_ALL, PROD_TO_ALL) REDUCES(T, SUM_TO_ALL, sum(firsts)); REDUCES(T, PROD_TO_ALL, product(firsts))
#define ORDERED(T, MAX_TO_ALL, MIN_TO_ALL) REDUCES(T, MAX_TO_ALL, maxval(firsts)); REDUCES(T, MIN_TO_ALL, 1)
#define BITWISE(T, AND_, OR_, XOR_) REDUCES(T, AND_, iall(firsts)); REDUCES(T, OR_, iany(firsts)); REDUCES(T, XOR_, iparity(firsts))
#define GATHERS(T, ROUTINE) FILL(T); call ROUTINE(b, a, 1, EVERYONE, sync); DONE(([firsts, (0, i = npes + 1, 6)]))
#define BROADCASTS(T, ROUTINE) FILL(T); call ROUTINE(b, a, 2, 0, EVERYONE, sync); DONE((min(me, 1) * [1, 2, 0, 0, 0, 0]))
#define EXCHANGES(T, ROUTINE) FILL(T); call ROUTINE(b, a, 1, EVERYONE, sync); DONE(([firsts + me, (0, i = npes + 1, 6)]))
#define SPREADS(T, ROUTINE) FILL(T); call ROUTINE(b, a, 1, 2, 1, EVERYONE, sync); DONE(([firsts + 2 * me, (0, i = npes + 1, 6)]))
#define SWAPS(T, FETCH, SET, SWAP) FILL(T); block; T :: FETCH, SWAP; call SET(b, a(1), right); call SET(b(2), FETCH(a(2), left), me); call shmem_quiet(); CHECK(SWAP(b, a(3), right) == a(1)); end block; DONE(([l + 3, l + 2, 0, 0, 0, 0]))
#define COUNTS(T, INC, ADD, FINC, FADD, CSWAP) FILL(T); block; T :: FINC, FADD, CSWAP; call INC(b, right); call ADD(b(2), a(2), right); CHECK(FINC(b(3), right) == 0); CHECK(FADD(b(4), a(4), right) == 0); CHECK(CSWAP(b(5), b(6), a(5), right) == 0); CHECK(CSWAP(b(6), a(1), a(5), right) == 0); end block; DONE(([1, l + 2, 1, l + 4, l + 5, 0]))
#define WAITS(T, WAIT, WAIT_UNTIL) FILL(T); call shmem_putmem(b, a, 2 * kind(a), right); call WAIT(b, b(6)); call WAIT_UNTIL(b(2), SHMEM_CMP_GT, b(6)); CHECK(b(2) == l + 2); DONE(([l + 1, l + 2, 0, 0, 0, 0]))

program fortran
    implicit none
    include 'shmem.fh'
    integer, external :: shmem_my_pe, shmem_n_pes, my_pe, num_pes, shmem_swap, shmem_test_lock
    integer :: me, npes, left, right, l, i, code, major, minor, seen
    integer, allocatable :: firsts(:)
    character(len=SHMEM_MAX_NAME_LEN) :: name
    ! The first member leaves the others off an 8-byte boundary.
    integer :: lock, sync(SHMEM_SYNC_SIZE), counter
    common /shared/ lock, sync, counter
    real(16), save :: work(SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1)
    integer :: heap(*), theirs(*)
    pointer (block_address, heap), (their_address, theirs)

    sync = SHMEM_SYNC_VALUE
    ! Both halves of the lock are about to wrap around.
    lock = -1
    counter = 0
    call get_command_argument(1, name)
    if (name == 'start_pes') then
        call start_pes(0)
    else
        call shmem_init()
    end if
    if (name == 'exit') call shmem_global_exit(7)
    if (name == 'abort') call shpalloc(block_address, -5, code, 1)
    if (name == 'relock') call shmem_set_lock(lock)
    if (name == 'relock') call shmem_set_lock(lock)
    their_address = loc(lock) + 1
    if (name == 'misaligned') call shmem_set_lock(theirs(1))
    me = shmem_my_pe()
    npes = shmem_n_pes()
    CHECK(me == my_pe() .and. npes == num_pes() .and. npes <= 3)
    right = mod(me + 1, npes)
    left = mod(me + npes - 1, npes)
    l = 10 * left
    firsts = [(10 * i + 1, i = 0, npes - 1)]
    CHECK(shmem_pe_accessible(right) .and. .not. shmem_pe_accessible(npes))
    CHECK(shmem_addr_accessible(counter, right))

    MOVES(integer, shmem_integer_put, shmem_integer_get, shmem_integer_put_nbi, shmem_integer_get_nbi, shmem_integer_iput, shmem_integer_iget)
    MOVES(integer, shmem_logical_put, shmem_logical_get, shmem_logical_put_nbi, shmem_logical_get_nbi, shmem_logical_iput, shmem_logical_iget)
    MOVES(integer(1), shmem_character_put, shmem_character_get, shmem_character_put_nbi, shmem_character_get_nbi, shmem_character_iput, shmem_character_iget)
    MOVES(real, shmem_real_put, shmem_real_get, shmem_real_put_nbi, shmem_real_get_nbi, shmem_real_iput, shmem_real_iget)
    MOVES(real(8), shmem_double_put, shmem_double_get, shmem_double_put_nbi, shmem_double_get_nbi, shmem_double_iput, shmem_double_iget)
    MOVES(complex, shmem_complex_put, shmem_complex_get, shmem_complex_put_nbi, shmem_complex_get_nbi, shmem_complex_iput, shmem_complex_iget)
    MOVES(integer(4), shmem_put4, shmem_get4, shmem_put4_nbi, shmem_get4_nbi, shmem_iput4, shmem_iget4)
    MOVES(integer(8), shmem_put8, shmem_get8, shmem_put8_nbi, shmem_get8_nbi, shmem_iput8, shmem_iget8)
    MOVES(integer(4), shmem_put32, shmem_get32, shmem_put32_nbi, shmem_get32_nbi, shmem_iput32, shmem_iget32)
    MOVES(integer(8), shmem_put64, shmem_get64, shmem_put64_nbi, shmem_get64_nbi, shmem_iput64, shmem_iget64)
    MOVES(complex(8), shmem_put128, shmem_get128, shmem_put128_nbi, shmem_get128_nbi, shmem_iput128, shmem_iget128)
    COPIES(integer(1), shmem_putmem, shmem_getmem)
    COPIES(integer(1), shmem_putmem_nbi, shmem_getmem_nbi)

    SWAPS(integer(4), shmem_int4_fetch, shmem_int4_set, shmem_int4_swap)
    SWAPS(integer(8), shmem_int8_fetch, shmem_int8_set, shmem_int8_swap)
    SWAPS(real(4), shmem_real4_fetch, shmem_real4_set, shmem_real4_swap)
    SWAPS(real(8), shmem_real8_fetch, shmem_real8_set, shmem_real8_swap)
    COUNTS(integer(4), shmem_int4_inc, shmem_int4_add, shmem_int4_finc, shmem_int4_fadd, shmem_int4_cswap)
    COUNTS(integer(8), shmem_int8_inc, shmem_int8_add, shmem_int8_finc, shmem_int8_fadd, shmem_int8_cswap)
    WAITS(integer, shmem_wait, shmem_wait_until)
    WAITS(integer(4), shmem_int4_wait, shmem_int4_wait_until)
    WAITS(integer(8), shmem_int8_wait, shmem_int8_wait_until)
    FILL(integer); CHECK(shmem_swap(b, a, right) == 0); DONE(([l + 1, 0, 0, 0, 0, 0]))

    BITWISE(integer(4), shmem_int4_and_to_all, shmem_int4_or_to_all, shmem_int4_xor_to_all)
    BITWISE(integer(8), shmem_int8_and_to_all, shmem_int8_or_to_all, shmem_int8_xor_to_all)
    ORDERED(integer(4), shmem_int4_max_to_all, shmem_int4_min_to_all)
    ORDERED(integer(8), shmem_int8_max_to_all, shmem_int8_min_to_all)
    ORDERED(real(4), shmem_real4_max_to_all, shmem_real4_min_to_all)
    ORDERED(real(8), shmem_real8_max_to_all, shmem_real8_min_to_all)
    ORDERED(real(16), shmem_real16_max_to_all, shmem_real16_min_to_all)
    ARITHMETIC(integer(4), shmem_int4_sum_to_all, shmem_int4_prod_to_all)
    ARITHMETIC(integer(8), shmem_int8_sum_to_all, shmem_int8_prod_to_all)
    ARITHMETIC(real(4), shmem_real4_sum_to_all, shmem_real4_prod_to_all)
    ARITHMETIC(real(8), shmem_real8_sum_to_all, shmem_real8_prod_to_all)
    ARITHMETIC(real(16), shmem_real16_sum_to_all, shmem_real16_prod_to_all)
    ARITHMETIC(complex(4), shmem_comp4_sum_to_all, shmem_comp4_prod_to_all)
    ARITHMETIC(complex(8), shmem_comp8_sum_to_all, shmem_comp8_prod_to_all)
    BROADCASTS(integer(4), shmem_broadcast4); BROADCASTS(integer(4), shmem_broadcast32)
    BROADCASTS(integer(8), shmem_broadcast8); BROADCASTS(integer(8), shmem_broadcast64)
    GATHERS(integer(4), shmem_collect4); GATHERS(integer(4), shmem_collect32)
    GATHERS(integer(8), shmem_collect8); GATHERS(integer(8), shmem_collect64)
    GATHERS(integer(4), shmem_fcollect4); GATHERS(integer(4), shmem_fcollect32)
    GATHERS(integer(8), shmem_fcollect8); GATHERS(integer(8), shmem_fcollect64)
    EXCHANGES(integer(4), shmem_alltoall32); EXCHANGES(integer(8), shmem_alltoall64)
    SPREADS(integer(4), shmem_alltoalls32); SPREADS(integer(8), shmem_alltoalls64)
    ! A part of the job uses pSync itself.
    if (me < 2) call shmem_barrier(0, 0, min(npes, 2), sync)
    call shmem_sync_all()

    do i = 1, 20
        if (mod(i, 2) == 1) call shmem_set_lock(lock)
        do while (mod(i, 2) == 0)
            if (shmem_test_lock(lock) == 0) exit
        end do
        call shmem_integer_get(seen, counter, 1, npes - 1)
        call shmem_integer_put(counter, seen + 1, 1, npes - 1)
        call shmem_clear_lock(lock)
    end do
    ROUND
    CHECK(me /= npes - 1 .or. counter == 20 * npes)

    call shpalloc(block_address, 0, code, 0)
    CHECK(code == -1)
    call shpalloc(block_address, 4, code, 1)
    CHECK(code == 0)
    call shmem_integer_put(heap(4), me, 1, right)
    call shmem_fence()
    their_address = block_address
    call shpclmove(block_address, 300000, code, 1)
    CHECK(code == merge(0, 1, their_address == block_address) .and. heap(4) == left)
    heap(300000) = me
    ROUND
    their_address = shmem_ptr(heap, right)
    if (their_address /= 0) seen = theirs(300000)
    CHECK(their_address == 0 .or. seen == right)
    call shpdeallc(block_address, code, 1)
    CHECK(code == 0)

    call shmem_clear_cache_inv(); call shmem_set_cache_inv(); call shmem_udcflush()
    call shmem_clear_cache_line_inv(lock); call shmem_set_cache_line_inv(lock); call shmem_udcflush_line(lock)
    call shmem_info_get_version(major, minor)
    CHECK(major == SHMEM_MAJOR_VERSION .and. minor == SHMEM_MINOR_VERSION)
    if (name /= 'start_pes') call shmem_finalize()
    call shmem_info_get_name(name)
    CHECK(name == SHMEM_VENDOR_STRING)
    print '(a, i0, a)', 'PE ', me, ' passed'
contains
    subroutine fail(line)
        integer, intent(in) :: line
        print *, 'PE', me, 'failed at line', line
        error stop
    end subroutine
end program
