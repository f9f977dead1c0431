/* The module `profiler`: counts instructions and heap use per stage, without allocating.
 *
 * QEMU runs with `-icount shift=4`: an instruction takes 16 ns, and a timer tick 40 ns.
 */
#include <string.h>

#include "py/gc.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "shared/runtime/gchelper.h"

enum { IDLE = 0, STAGE_COUNT = 8 };

/* pirlink.emulation.profile unpacks this struct. */
static struct {
    uint32_t heap_bytes, live_bytes, collection_instructions, stack_bytes;
    struct { int32_t instructions, allocated_bytes, peak_bytes; } stages[STAGE_COUNT];
} profile;

static uint32_t stage, default_stage, stage_start_ticks, stage_start_blocks, gc_ticks;
/* used_bytes: live after the last collection, plus allocations since by stages other than IDLE. */
static int32_t used_bytes, freed_bytes;

/* Return the timer without the time spent in collections, which belong to no stage. */
static uint32_t get_mutator_ticks(void) {
    return chip_get_ticks() - gc_ticks;
}

static uint32_t ticks_to_instructions(uint32_t ticks) {
    return ticks * 2 + ticks / 2;
}

static void record_allocations(void) {
    int32_t bytes =
        (MP_STATE_MEM(gc_alloc_amount) - stage_start_blocks) * MICROPY_BYTES_PER_GC_BLOCK;
    stage_start_blocks = MP_STATE_MEM(gc_alloc_amount);
    if (stage != IDLE) {
        profile.stages[stage].peak_bytes =
            MAX(profile.stages[stage].peak_bytes, used_bytes + bytes);
        used_bytes += bytes - freed_bytes;
        profile.stages[stage].allocated_bytes += bytes - freed_bytes;
    }
    freed_bytes = 0;
}

/* Replaces gc_free (see the Makefile), so that explicitly freed blocks do not count as garbage. */
void profiled_free(void *block) {
    uint32_t start = chip_get_ticks();
    freed_bytes += gc_nbytes(block);
    gc_ticks += chip_get_ticks() - start;
    gc_free(block);
}

void gc_collect(void) {
    uint32_t start = chip_get_ticks();
    record_allocations();
    gc_collect_start();
    gc_helper_collect_regs_and_stack();
    gc_collect_end();
    profile.collection_instructions = ticks_to_instructions(chip_get_ticks() - start);
    gc_info_t heap;
    gc_info(&heap);
    profile.heap_bytes = heap.total;
    profile.live_bytes = used_bytes = heap.used;
    stage_start_blocks = 0;
    gc_ticks += chip_get_ticks() - start;
}

static void enter_stage(uint32_t next_stage) {
    profile.stages[stage].instructions +=
        ticks_to_instructions(get_mutator_ticks() - stage_start_ticks);
    record_allocations();
    stage = next_stage % STAGE_COUNT;
    stage_start_ticks = get_mutator_ticks();
}

/* run_stage(stage, function, *arguments): call `function`, and attribute its work to `stage`,
 * except where it selects another with mark_stage. */
static mp_obj_t run_stage(size_t arg_count, const mp_obj_t *args) {
    enter_stage(default_stage = mp_obj_get_int(args[0]));
    mp_obj_t result = mp_call_function_n_kw(args[1], arg_count - 2, 0, args + 2);
    enter_stage(default_stage = IDLE);
    return result;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR(run_stage_obj, 2, run_stage);

/* mark_stage(stage): end the current stage and start `stage`. IDLE restores run_stage's. */
static mp_obj_t mark_stage(mp_obj_t next_stage) {
    bool is_idle = next_stage == MP_OBJ_NEW_SMALL_INT(IDLE);
    enter_stage(is_idle ? default_stage : (uint32_t)mp_obj_get_int(next_stage));
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(mark_stage_obj, mark_stage);

/* pop_profile(): collect garbage, and return the profile since the last call, or b"" if no stage
 * has run. */
static mp_obj_t pop_profile(void) {
    mp_obj_t result = mp_const_empty_bytes;
    for (size_t i = IDLE + 1; i < STAGE_COUNT; i++) {
        if (profile.stages[i].instructions) {
            gc_collect();
            profile.stack_bytes = chip_get_max_stack_bytes();
            result = mp_obj_new_bytes((const byte *)&profile, sizeof profile);
            memset(profile.stages, 0, sizeof profile.stages);
        }
    }
    return result;
}
static MP_DEFINE_CONST_FUN_OBJ_0(pop_profile_obj, pop_profile);

/* count_instructions(function, *arguments): return the instruction count of the call. */
static mp_obj_t count_instructions(size_t arg_count, const mp_obj_t *args) {
    uint32_t start = get_mutator_ticks();
    mp_call_function_n_kw(args[0], arg_count - 1, 0, args + 1);
    return mp_obj_new_int_from_uint(ticks_to_instructions(get_mutator_ticks() - start));
}
static MP_DEFINE_CONST_FUN_OBJ_VAR(count_instructions_obj, 1, count_instructions);

static const mp_rom_map_elem_t globals_table[] = {
    {MP_ROM_QSTR(MP_QSTR___name__), MP_ROM_QSTR(MP_QSTR_profiler)},
    {MP_ROM_QSTR(MP_QSTR_count_instructions), MP_ROM_PTR(&count_instructions_obj)},
    {MP_ROM_QSTR(MP_QSTR_mark_stage), MP_ROM_PTR(&mark_stage_obj)},
    {MP_ROM_QSTR(MP_QSTR_run_stage), MP_ROM_PTR(&run_stage_obj)},
    {MP_ROM_QSTR(MP_QSTR_pop_profile), MP_ROM_PTR(&pop_profile_obj)},
};
static MP_DEFINE_CONST_DICT(globals, globals_table);

const mp_obj_module_t profiler_module = {{&mp_type_module}, (mp_obj_dict_t *)&globals};
MP_REGISTER_MODULE(MP_QSTR_profiler, profiler_module);
