/*
 * Short collectives. A member stores its data in each member's inbox, with the call's number in
 * every word. A word arrives whole, so the receiver needs no other flag and nobody needs a fence.
 *
 * In every call each member hears from all. None can be two calls ahead, so two inboxes are enough.
 */
#ifndef OXSHMEM_GPU_INBOX_H
#define OXSHMEM_GPU_INBOX_H

#include "share.h"
#include "team.h"

namespace oxshmem_gpu {

/* Beyond the first, two barriers cost less than twice the bytes. Beyond the second, far less than
 * a message from each member. */
enum { LONGEST_SHORT = 8 << 10, MOST_SENDERS = 128 };

/* Before numbers come round again, the inboxes are emptied. */
enum : u32 { NUMBERS = 1u << 30 };

/* What a sender has of an inbox. Half of it is data. */
OXSHMEM_DEVICE u32 room_for_each(Team team) { return INBOX / team.size / (2 * PIECE) * (2 * PIECE); }

OXSHMEM_DEVICE bool is_short(Team team, u64 len) {
    return team.size <= MOST_SENDERS && len <= least<u32>(LONGEST_SHORT, room_for_each(team) / 2);
}

/* The two halves of a piece lie `apart`, so that a warp's stores of each follow on. */
struct Inbox {
    Team team;
    char *start;
    u32 room, apart, number;

    OXSHMEM_DEVICE Pair *place(u32 sender, u32 at) const { return (Pair *)(start + sender * room + at); }

    OXSHMEM_DEVICE Pair half(Vector piece, u32 first) const {
        u64 flag = (u64)number << 32;
        return {flag | piece.words[first], flag | piece.words[first + 1]};
    }

    /* It is mapped. */
    OXSHMEM_DEVICE void send_to(Peer peer, u32 at, Vector piece) const {
        u64 offset = team.offset_of(place(team.rank, at));
        store_pair((Pair *)peer.at(offset), half(piece, 0));
        store_pair((Pair *)peer.at(offset + apart), half(piece, 2));
    }

    OXSHMEM_DEVICE void send(u32 member, u32 at, Vector piece) const {
        Peer peer = team.scratch_of(member);
        if (peer.is_mapped())
            return send_to(peer, at, piece);
        u64 offset = peer.word - 1 + team.offset_of(place(team.rank, at));
        u32 pe = team.pes()[member];
        submit_pair(team.queue, pe, offset, half(piece, 0), TO_POST_MORE);
        submit_pair(team.queue, pe, offset + apart, half(piece, 2), AT_ONCE);
    }

    OXSHMEM_DEVICE bool has_come(u32 sender, u32 at, Vector &piece) const {
        Pair low = load_pair(place(sender, at)), high = load_pair(place(sender, at + apart));
        piece = {{(u32)low.first, (u32)low.second, (u32)high.first, (u32)high.second}};
        return (low.first >> 32 == number) & (low.second >> 32 == number) &
               (high.first >> 32 == number) & (high.second >> 32 == number);
    }
};

/* One piece from each sender, for `fold`. */
template <bool INLINES> struct SentPieces {
    enum { BATCH = 2, IS_INLINE = INLINES };
    Inbox inbox;
    char *dest;
    u32 at, len;

    OXSHMEM_DEVICE void read(u32 first, u32 end, Vector *held) const {
        for (Backoff backoff;; backoff.pause()) {
            bool have_come = true;
#pragma unroll
            for (u32 i = 0; i < BATCH; i++)
                have_come &= inbox.has_come(least(first + i, end - 1), at, held[i]);
            if (have_come)
                return;
        }
    }

    OXSHMEM_DEVICE void write(u32 member, Vector piece) const {
        if (member == inbox.team.rank)
            store_piece(dest + at, piece, len);
    }
};

OXSHMEM_DEVICE_COLD void empty_inboxes(Ctx ctx, Group group, Team team) {
    barrier(ctx, group, team, false);
    for (u32 at = group.rank() * PIECE; at < sizeof team.own->inboxes; at += group.size() * PIECE)
        store_pair((Pair *)((char *)team.own->inboxes + at), {0, 0});
    barrier(ctx, group, team, false);
}

/*
 * A few threads with many pieces each are bound by latency, so they keep several on the way. Their
 * own pieces go straight to dest. All is aligned and mapped, and nothing is reduced.
 */
OXSHMEM_DEVICE void move_in_batches(Inbox inbox, Group group, Call call) {
    enum { BATCH = 4 };
    const Team team = inbox.team;
    const u32 len = call.len, first = group.rank() * PIECE, stride = group.size() * PIECE;
    const bool is_broadcast = call.step == OXSHMEM_GPU_BROADCAST;
    const u32 apart = is_broadcast ? 0 : len;
    Vector held[BATCH];
#define OXSHMEM_GPU_EACH_PIECE \
    _Pragma("unroll") for (u32 i = 0, at = start; i < BATCH; i++, at += stride)
#pragma unroll 1
    for (u32 turn = 1; turn <= team.size; turn++) {
        const u32 member = team.rank + turn - (team.rank + turn < team.size ? 0 : team.size);
        const char *source = call.source + (call.step == OXSHMEM_GPU_ALLTOALL ? member * len : 0);
        const Peer peer = team.scratch_of(member);
        const bool gives = !is_broadcast || team.rank == call.root;
        if (!gives && first == 0)
            inbox.send_to(peer, 0, Vector{});
#pragma unroll 1
        for (u32 start = first; gives && start < len; start += BATCH * stride) {
            OXSHMEM_GPU_EACH_PIECE held[i] = *(const Vector *)as_global(source + least(at, len - PIECE));
            OXSHMEM_GPU_EACH_PIECE {
                if (at < len && member != team.rank)
                    inbox.send_to(peer, at, held[i]);
                else if (at < len)
                    *(Vector *)as_global(call.dest + member * apart + at) = held[i];
            }
        }
    }
    group.sync();
#pragma unroll 1
    for (u32 sender = 0; sender < team.size; sender++) {
        const u32 end = sender == team.rank ? 0 : is_broadcast && sender != call.root ? (u32)PIECE : len;
#pragma unroll 1
        for (u32 start = first; start < end; start += BATCH * stride) {
            for (Backoff backoff;; backoff.pause()) {
                bool have_come = true;
                OXSHMEM_GPU_EACH_PIECE have_come &= inbox.has_come(sender, least(at, end - PIECE), held[i]);
                if (have_come)
                    break;
            }
            OXSHMEM_GPU_EACH_PIECE if (at < len && end == len)
                *(Vector *)as_global(call.dest + sender * apart + at) = held[i];
        }
    }
#undef OXSHMEM_GPU_EACH_PIECE
}

/* IS_INLINE says that the call's type and operator are constants. */
template <bool IS_INLINE>
OXSHMEM_DEVICE void run_short(Ctx ctx, Group group, Team team, Call call) {
    group.sync();
    u64 done = team.own->exchanges;
    if (done % NUMBERS == 0 && done > 0)
        empty_inboxes(in_memory(ctx), group, team);
    const u32 rank = group.rank(), size = group.size(), len = call.len;
    const u32 pieces = (len + PIECE - 1) / PIECE;
    const Inbox inbox = {team, team.own->inboxes[done % 2], room_for_each(team), pieces * PIECE,
                         (u32)(done % NUMBERS) + 1};
    if (group.scope != BY_BLOCK && !call.reduces() && pieces > size && team.roster->is_all_mapped &&
        ((u64)call.dest | (u64)call.source | len) % PIECE == 0) {
        move_in_batches(inbox, group, call);
        if (rank == 0)
            team.own->exchanges = done + 1;
        return group.sync();
    }
    const bool is_broadcast = call.step == OXSHMEM_GPU_BROADCAST;
    const bool differs = call.step == OXSHMEM_GPU_ALLTOALL || call.step == OXSHMEM_GPU_REDUCE_SCATTER;

    /* In a broadcast the others send one empty piece. */
    const bool gives = !is_broadcast || team.rank == call.root;
    const u32 each = gives ? pieces : 1;
#pragma unroll 1
    for (u32 item = rank; item < each * team.size; item += size) {
        u32 member = item / each, at = item % each * PIECE;
        const char *source = call.source + (differs ? member * len : 0) + at;
        inbox.send(member, at, gives ? load_piece(source, least<u32>(PIECE, len - at)) : Vector{});
    }
    /* The source has been read, so a call may be in place. */
    group.sync();
    if (rank == 0)
        team.own->exchanges = done + 1;

    if (call.reduces()) {
#pragma unroll 1
        for (u32 at = rank * PIECE; at < len; at += size * PIECE) {
            SentPieces<IS_INLINE> sent = {inbox, call.dest, at, least<u32>(PIECE, len - at)};
            Vector result = fold(sent, team.size, call.step, call.how);
            if (call.step < OXSHMEM_GPU_INSCAN)
                sent.write(team.rank, result);
        }
    } else {
        /* The root's pieces, and then the first from everyone. */
        const u32 items = is_broadcast ? pieces + team.size : pieces * team.size;
#pragma unroll 1
        for (u32 item = rank; item < items; item += size) {
            bool is_data = !is_broadcast || item < pieces;
            u32 sender = !is_broadcast ? item / pieces : is_data ? call.root : item - pieces;
            u32 at = is_data ? item % pieces * PIECE : 0;
            Vector piece;
            for (Backoff backoff; !inbox.has_come(sender, at, piece);)
                backoff.pause();
            if (is_data)
                store_piece(call.dest + (is_broadcast ? 0 : sender * len) + at, piece,
                            least<u32>(PIECE, len - at));
        }
    }
    group.sync();
}

} // namespace oxshmem_gpu

#endif
