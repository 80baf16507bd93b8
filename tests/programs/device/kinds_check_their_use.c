/* Kinds and segments: what they can be asked, and what is refused. TEST_CLASS is a device class. */
#include "../support/kinds.h"

static void creation_is_checked(void) {
    const char *name = class_of(me);
    shmemx_kind_args_t args = {0, 0, NULL, NULL};
    shmemx_kind_t kind = SHMEMX_KIND_HOST;
    REFUSED(shmemx_kind_create(NULL, &args, 0, &kind), ARGUMENT, "class is NULL");
    CHECK(kind == SHMEMX_KIND_INVALID);
    REFUSED(shmemx_kind_create(name, NULL, 0, &kind), ARGUMENT, "arguments are NULL");
    REFUSED(shmemx_kind_create(name, &args, 0, NULL), ARGUMENT, "result is NULL");
    REFUSED(shmemx_kind_create(name, &args, 4, &kind), ARGUMENT, "reserved");
    REFUSED(shmemx_kind_create(SHMEMX_CLASS_HOST, &args, 0, &kind), ARGUMENT, "SHMEMX_KIND_HOST");
    REFUSED(shmemx_kind_create("abacus", &args, 0, &kind), UNAVAILABLE, "no plugin");
    OK(shmemx_device_count(name, &args.device));
    REFUSED(shmemx_kind_create(name, &args, 0, &kind), ARGUMENT, "has devices 0 to");
    args.device = -1;
    REFUSED(shmemx_kind_create(name, &args, 0, &kind), ARGUMENT, "negative");
    REFUSED(shmemx_kind_destroy(SHMEMX_KIND_HOST), ARGUMENT, "constant");
}

static void answers(shmemx_kind_t kind, const char *name, unsigned long owner) {
    const char *text;
    unsigned long number = 9;
    int device;
    void *data = &data;
    OK(shmemx_kind_get_class(kind, &text));
    CHECK(strcmp(text, name) == 0);
    OK(shmemx_kind_get_description(kind, &text));
    CHECK(strstr(text, name) && strlen(text) > strlen(name));
    OK(shmemx_kind_get_device(kind, &device));
    CHECK((device == -1) == (kind == SHMEMX_KIND_HOST));
    OK(shmemx_kind_get_flags(kind, &number));
    CHECK(number == 0);
    OK(shmemx_kind_get_owner(kind, &number));
    CHECK(number == owner);
    OK(shmemx_kind_get_data(kind, &data));
    CHECK(data == NULL);
    OK(shmemx_kind_set_data(kind, &me));
    OK(shmemx_kind_get_data(kind, &data));
    CHECK(data == &me);
}

static void segments_hold_their_kind(void) {
    static long on_host[8] __attribute__((aligned(16)));
    shmemx_kind_t kind = own_kind(), found;
    shmemx_segment_t allocated, adopted, refused;
    char *memory = memory_of(kind, 8 * KIB);
    void *start;
    size_t size;
    OK(shmemx_segment_create(kind, NULL, 3000, &allocated));
    OK(shmemx_segment_create(kind, memory + 256, KIB, &adopted));
    OK(shmemx_segment_query(adopted, &found, &start, &size));
    CHECK(found == kind && start == memory + 256 && size == KIB);
    OK(shmemx_segment_query(allocated, NULL, &start, NULL));
    fill(start, 3, 3000);
    OK(shmemx_memcpy(memory, start, 3000));

    REFUSED(shmemx_segment_create(kind, on_host, 64, &refused), ARGUMENT, "cannot be a segment");
    REFUSED(shmemx_segment_create(SHMEMX_KIND_HOST, memory, 64, &refused), ARGUMENT, "they are on");
    REFUSED(shmemx_segment_create(kind, memory + 1, 64, &refused), ARGUMENT, "align");
    REFUSED(shmemx_segment_create(kind, memory, 0, &refused), ARGUMENT, "size");
    CHECK(refused == SHMEMX_SEGMENT_INVALID);
    REFUSED(shmemx_kind_destroy(kind), STATE, "2 segments");
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, KIB);
    REFUSED(shmemx_kind_destroy(kind), STATE, "3 segments");
    OK(shmemx_space_destroy(space));
    OK(shmemx_segment_destroy(allocated));
    OK(shmemx_segment_destroy(adopted));
    REFUSED(shmemx_segment_destroy(adopted), ARGUMENT, "destroyed");
    CHECK(holds(memory, 3, 3000));

    REFUSED(shmemx_kind_destroy(kind), STATE, "1 allocations");
    REFUSED(shmemx_kind_free(SHMEMX_KIND_HOST, memory), ARGUMENT, "not from");
    OK(shmemx_kind_free(kind, memory));
    CHECK(memory_of(kind, 0) == NULL);
    OK(shmemx_kind_destroy(kind));
    REFUSED(shmemx_kind_destroy(kind), ARGUMENT, "destroyed");
    REFUSED(shmemx_kind_destroy(SHMEMX_KIND_INVALID), ARGUMENT, "SHMEMX_KIND_INVALID");
    REFUSED(shmemx_kind_destroy((shmemx_kind_t)&kind), ARGUMENT, "never made");
}

int main(void) {
    shmemx_segment_t segment;
    CHECK(strcmp(shmemx_last_error(), "") == 0);
    REFUSED(shmemx_kind_destroy((shmemx_kind_t)&segment), STATE, "not initialized");
    start();
    if (me == 0) /* None of it is collective. */
        creation_is_checked();
    segments_hold_their_kind();
    shmemx_kind_t earlier = own_kind();
    answers(earlier, class_of(me), 1);
    answers(SHMEMX_KIND_HOST, SHMEMX_CLASS_HOST, 1);

    shmem_finalize();
    start();
    answers(own_kind(), class_of(me), 2);
    REFUSED(shmemx_segment_create(earlier, NULL, KIB, &segment), ARGUMENT, "another owner");
    return finish();
}
