/* Workspace validation and level queries. */
#include "beats/workspace.h"

#include <stddef.h>

_Static_assert(sizeof(beats_workspace) <= PIR_SCRATCH_BYTES, "beats_workspace must fit in scratch");
_Static_assert(sizeof(beats_template_state) == 2 * PIR_TEMPLATE_STATE_LENGTH,
               "PIR_TEMPLATE_STATE_LENGTH must match beats_template_state");
_Static_assert(offsetof(beats_template_state, dispersion) ==
                   2 * PIR_TEMPLATE_DISPERSION_INDEX,
               "PIR_TEMPLATE_DISPERSION_INDEX must match beats_template_state");

beats_workspace *beats_validate_workspace(pir_buffer scratch) {
    beats_workspace *workspace = (beats_workspace *)scratch.data;
    if (scratch.count < sizeof *workspace || (uintptr_t)workspace % 4 ||
        workspace->sample_count > BEATS_MAX_SAMPLES || workspace->row_count > PIR_MAX_ROWS ||
        workspace->peak_count > PIR_MAX_ROWS || workspace->beat_count > workspace->peak_count) {
        return 0;
    }
    int32_t first = beats_get_min_peak_index(workspace);
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        if (workspace->peaks[i].index < first ||
            workspace->peaks[i].index > BEATS_SIGNAL_LENGTH - BEATS_PADDING)
            return 0;
    }
    for (int32_t i = 0; i < workspace->beat_count; i++) {
        if (workspace->beats[i] >= workspace->peak_count) return 0;
    }
    return workspace;
}

int32_t beats_compute_level(int32_t value) {
    if (value < 2) return 0;
    int32_t leading_zeros = pir_count_leading_zeros((uint32_t)value);
    return (30 - leading_zeros) * 16 + (int32_t)((uint32_t)value << leading_zeros >> 27);
}

static int32_t get_last_block(const beats_workspace *workspace) {
    return (PIR_TAIL_SAMPLES + workspace->sample_count - 1) >> 3;
}

int32_t beats_get_max_level(const beats_workspace *workspace, int32_t band, int32_t first,
                            int32_t last) {
    int32_t max_level = workspace->baseline_levels[band];
    last = beats_min(last, get_last_block(workspace));
    for (int32_t i = beats_max(first, 0); i <= last; i++) {
        max_level = beats_max(max_level, workspace->levels[band][BEATS_MARGIN_BLOCKS + i]);
    }
    return max_level;
}

int32_t beats_get_mean_level(const beats_workspace *workspace, int32_t band, int32_t first,
                             int32_t last) {
    int32_t sum = 0;
    first = beats_max(first, 0);
    last = beats_min(last, get_last_block(workspace));
    for (int32_t i = first; i <= last; i++) sum += workspace->levels[band][BEATS_MARGIN_BLOCKS + i];
    return last < first ? workspace->baseline_levels[band] : sum / (last - first + 1);
}
