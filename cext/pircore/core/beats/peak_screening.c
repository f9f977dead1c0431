/* Rejects peaks that have the shape of a beat but are not ventricular contractions: pacing spikes
 * without a response, the P waves of heart block, and diastolic waves. */
#include "beats/workspace.h"

enum {
    REJECTED_SCORE = -BEATS_FEATURE_LIMIT,
    /* Peaks with a lower score are not beats, whatever this file decides. */
    MIN_PLAUSIBLE_SCORE = -32,
    /* A recording is paced if it has this many spikes; a single one may be noise. */
    MIN_SPIKE_COUNT = 3,
    /* A first test that skips most QRS complexes; a spike has about -6. */
    MIN_SPIKE_SHARPNESS = -18,
    /* A narrow QRS complex has a width feature of about 0, and a T wave has over 30. */
    MAX_CONDUCTED_WIDTH = 12,
    /* Samples that the spike test reads on each side of a peak. */
    SPIKE_RADIUS = 7,
    /* The response to a ventricular spike lies from 48 to 200 ms after it, and is at least
     * 1/RESPONSE_DIVISOR of the filtered spike. */
    RESPONSE_FIRST_SAMPLE = 6,
    RESPONSE_LAST_SAMPLE = 25,
    RESPONSE_DIVISOR = 7,
    /* Atrioventricular delays of a pacemaker: 100 to 320 ms. */
    MIN_AV_DELAY_TICKS = 50,
    MAX_AV_DELAY_TICKS = 160,
    /* A P wave is this many levels (factors of 2.2 and 1.7) below the QRS complexes. */
    P_WAVE_LOW_BAND_DROP = 18,
    P_WAVE_MID_BAND_DROP = 12,
    /* An escape rhythm is slower than about 55 bpm. */
    MAX_ESCAPE_BEATS = 8,
    /* A diastolic wave follows its pulse within 420 ms, and rises at most 0.75 times as fast. */
    MAX_DIASTOLIC_DELAY_TICKS = 210,
    DIASTOLIC_LEVEL_DROP = 7,
};

/* Return 1 if the peak is an impulse: it is at most two samples wide, and its spectrum is flat up
 * to the Nyquist frequency. The spectrum of a QRS complex falls steeply above 30 Hz. */
static int32_t is_spike(const beats_workspace *workspace, const int32_t *samples, int32_t peak) {
    int32_t index = workspace->peaks[peak].index - PIR_TAIL_SAMPLES;
    if (index < SPIKE_RADIUS || index + SPIKE_RADIUS >= workspace->sample_count ||
        workspace->rows[peak][BEATS_SHARPNESS_FEATURE] < MIN_SPIKE_SHARPNESS)
        return 0;
    int32_t x[2 * SPIKE_RADIUS + 1], fourth_differences = 0, curvatures = 0;
    for (int32_t i = 0; i <= 2 * SPIKE_RADIUS; i++) {
        if ((uint32_t)(x[i] = samples[index - SPIKE_RADIUS + i]) > BEATS_MAX_CODE) return 0;
    }
    int32_t center = SPIKE_RADIUS, height = 0;
    for (int32_t i = SPIKE_RADIUS - 2; i <= SPIKE_RADIUS + 3; i++) {
        int32_t curvature = beats_abs(2 * x[i] - x[i - 2] - x[i + 2]);
        if (curvature > height) height = curvature, center = i;
    }
    for (int32_t i = center - 2; i <= center + 2; i++) {
        fourth_differences +=
            beats_abs(6 * x[i] - 4 * (x[i - 1] + x[i + 1]) + x[i - 2] + x[i + 2]) >> 1;
        curvatures += beats_abs(2 * x[i] - x[i - 2] - x[i + 2]);
    }
    return fourth_differences > curvatures - curvatures / 4 &&
           4 * beats_abs(x[center - 2] - x[center + 2]) < height;
}

/* Return 1 if a depolarization follows the spike. */
static int32_t has_response(const beats_workspace *workspace, int32_t peak) {
    const int16_t *center = workspace->signal + workspace->peaks[peak].index;
    int32_t baseline = center[-RESPONSE_FIRST_SAMPLE], height = 0, response = 0;
    for (int32_t i = -2; i <= 2; i++) height = beats_max(height, beats_abs(center[i] - baseline));
    /* Extrapolate the baseline's slope, so that wander does not count as a response. */
    int32_t drift = baseline - center[-RESPONSE_FIRST_SAMPLE - 8];
    for (int32_t i = RESPONSE_FIRST_SAMPLE; i <= RESPONSE_LAST_SAMPLE; i++) {
        int32_t deviation = center[i] - baseline;
        response = beats_max(
            response, beats_min(beats_abs(deviation),
                                beats_abs(deviation - drift * (i + RESPONSE_FIRST_SAMPLE) / 8)));
    }
    return RESPONSE_DIVISOR * response >= height;
}

/* Reject atrial spikes and spikes without a response. Returns the number of the latter. */
static int32_t reject_pacing_spikes(beats_workspace *workspace, const int32_t *samples) {
    uint8_t spikes[PIR_MAX_ROWS];
    int32_t spike_count = 0, uncaptured_count = 0, atrial_count = 0, spike_level = 0;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        spikes[i] = workspace->scores[i] > 0 && is_spike(workspace, samples, i);
        if (spikes[i]) spike_count++, spike_level += workspace->peaks[i].level;
    }
    if (spike_count < MIN_SPIKE_COUNT) return 0;
    spike_level /= spike_count;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        /* The samples around a peak at the window's edge are not available; compare its size. */
        int32_t index = workspace->peaks[i].index - PIR_TAIL_SAMPLES;
        if (index < SPIKE_RADIUS || index + SPIKE_RADIUS >= workspace->sample_count)
            spikes[i] = beats_abs(workspace->peaks[i].level - spike_level) < 8;
    }
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        if (!spikes[i]) continue;
        /* In dual-chamber pacing, a spike at the end of the window is left to the next window. */
        int32_t is_atrial = atrial_count > 1 &&
                            workspace->times[i] + MAX_AV_DELAY_TICKS > 4 * workspace->sample_count;
        for (int32_t j = i + 1; j < workspace->peak_count; j++) {
            int32_t delay = workspace->times[j] - workspace->times[i];
            if (delay > MAX_AV_DELAY_TICKS) break;
            /* A QRS complex is narrow or starts with a spike, unlike the T wave of a paced beat. */
            const int16_t *row = workspace->rows[j];
            int32_t is_conducted = delay > 3 * MIN_AV_DELAY_TICKS / 2 &&
                                   workspace->scores[j] > MIN_PLAUSIBLE_SCORE &&
                                   (row[BEATS_WIDTH_FEATURE] < MAX_CONDUCTED_WIDTH ||
                                    row[BEATS_SHARPNESS_FEATURE] > 2 * MIN_SPIKE_SHARPNESS);
            is_atrial |= is_conducted || (spikes[j] && delay >= MIN_AV_DELAY_TICKS);
        }
        if (!is_atrial && has_response(workspace, i)) continue;
        workspace->scores[i] = REJECTED_SCORE;
        uncaptured_count += !is_atrial, atrial_count += is_atrial;
    }
    return uncaptured_count;
}

/* Return the level of `peak` in the low band. */
static int32_t get_low_level(const beats_workspace *workspace, int32_t peak) {
    return workspace->peaks[peak].level + workspace->rows[peak][BEATS_WIDTH_FEATURE] / 2;
}

/* Reject the P waves of heart block: blunt peaks that are much smaller than the beats of a slow
 * rhythm, and frequent. A narrow QRS complex among large ventricular beats is sharp,
 * and a ventricular beat among narrow ones is as large as they are in the low band. */
static void reject_p_waves(beats_workspace *workspace) {
    uint8_t waves[PIR_MAX_ROWS];
    int32_t low_level = 0, beat_count = 0, wave_count = 0;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        if (workspace->scores[i] > MIN_PLAUSIBLE_SCORE &&
            workspace->peaks[i].level >= workspace->peak_level - P_WAVE_MID_BAND_DROP)
            low_level += get_low_level(workspace, i), beat_count++;
    }
    if (beat_count < 2 || beat_count > MAX_ESCAPE_BEATS) return;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        if (workspace->scores[i] > MIN_PLAUSIBLE_SCORE &&
            workspace->peaks[i].level < workspace->peak_level - P_WAVE_MID_BAND_DROP &&
            get_low_level(workspace, i) < low_level / beat_count - P_WAVE_LOW_BAND_DROP &&
            workspace->rows[i][BEATS_WIDTH_FEATURE] > 0)
            waves[wave_count++] = (uint8_t)i;
    }
    /* Some P waves are hidden in the QRS complexes and T waves. */
    if (wave_count < 3 || 3 * wave_count < 2 * beat_count) return;
    for (int32_t i = 0; i < wave_count; i++) workspace->scores[waves[i]] = REJECTED_SCORE;
}

/* If nearly every pulse is followed early in its cycle by a weaker one, reject the weaker ones.
 * Returns their number. */
static int32_t reject_diastolic_waves(beats_workspace *workspace) {
    uint8_t waves[PIR_MAX_ROWS];
    int32_t wave_count = 0, cycle_count = 0, cycles_with_wave = 0, first_pending = 0, pulse = -1;
    for (int32_t i = 0; i < workspace->peak_count; i++) {
        if (workspace->scores[i] < MIN_PLAUSIBLE_SCORE) continue;
        int32_t delay = pulse < 0 ? 0 : workspace->times[i] - workspace->times[pulse];
        if (pulse >= 0 && delay <= MAX_DIASTOLIC_DELAY_TICKS &&
            workspace->peaks[i].level <= workspace->peaks[pulse].level - DIASTOLIC_LEVEL_DROP) {
            waves[wave_count++] = (uint8_t)i;
            continue;
        }
        if (workspace->scores[i] < 0) continue;
        /* A weak pulse in the middle of the cycle is pulsus alternans. */
        if (wave_count > first_pending)
            cycles_with_wave +=
                20 * (workspace->times[waves[first_pending]] - workspace->times[pulse]) < 9 * delay;
        cycle_count += pulse >= 0;
        pulse = i, first_pending = wave_count;
    }
    if (cycles_with_wave < 3 || 3 * cycles_with_wave < 2 * cycle_count) return 0;
    for (int32_t i = 0; i < wave_count; i++) workspace->scores[waves[i]] = REJECTED_SCORE;
    return wave_count;
}

BEATS_OPTIMIZE_SIZE int32_t pir_screen_peaks(pir_buffer scratch, pir_ints samples) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || samples.count < workspace->sample_count) return PIR_INVALID_ARGUMENT;
    if (workspace->is_ppg) return reject_diastolic_waves(workspace);
    reject_p_waves(workspace);
    return reject_pacing_spikes(workspace, samples.data);
}
