/* Separates the pulse from motion in the PPG's spectrum, and tracks it from window to window. */
#include "beats/motion.h"

#include "beats/workspace.h"

enum {
    BINS = PIR_PULSE_BINS,
    BIN_GROUP = 3,
    AXES = 3,
    MAX_ACCEL_CODE = 4095,
    /* Series are scaled to this magnitude, so that the Goertzel recurrence fits in 32 bits. */
    MAX_VALUE = 96,
    PI_Q28 = 843314857,
    /* The gain from acceleration to PPG is fitted over this many bins (45 bpm) on each side. */
    GAIN_RADIUS = 24,
    /* Regularizes that fit: acceleration below about 3 % of its peak power explains nothing. */
    GAIN_REGULARIZATION = 46000,
    MAX_PROMINENCE = 30 * 64,
    BELIEF_ONE = 1 << 20,
    /* The probability of a jump to any one bin, which lets a lost track recover. */
    JUMP_PROBABILITY = 20,
};

/* The work area, in the workspace's feature rows. */
typedef struct {
    int16_t series[AXES][BEATS_MAX_SAMPLES / 8];
    int32_t ppg_powers[BINS], motion_powers[BINS], artifact_powers[BINS];
} PIR_MAY_ALIAS motion_workspace;

_Static_assert(sizeof(motion_workspace) <= 2 * PIR_MAX_ROWS * PIR_ROW_LENGTH,
               "motion_workspace must fit in the feature rows");

/* Return the number of samples that are present, and store their mean in *mean. */
static BEATS_OPTIMIZE_SPEED int32_t compute_mean(const int32_t *samples, int32_t count,
                                                 int32_t *mean) {
    int32_t sum = 0, present_count = 0;
    for (int32_t i = 0; i < count; i++) {
        if ((uint32_t)samples[i] <= MAX_ACCEL_CODE) sum += samples[i], present_count++;
    }
    *mean = (sum + present_count / 2) / beats_max(present_count, 1);
    return present_count;
}

BEATS_INLINE int32_t get_deviation(int32_t sample, int32_t mean) {
    return (uint32_t)sample <= MAX_ACCEL_CODE ? sample - mean : 0;
}

int32_t pir_compute_axis_variance(pir_ints samples, int32_t count) {
    if (!pir_is_in_bounds(samples.count, 0, count) || count > PIR_MAX_MOTION_SAMPLES)
        return PIR_INVALID_ARGUMENT;
    int32_t mean, present_count = compute_mean(samples.data, count, &mean), sum = 0;
    if (2 * present_count <= count) return -1;
    for (int32_t i = 0; i < count; i++)
        sum += get_deviation(samples.data[i], mean) * get_deviation(samples.data[i], mean);
    return sum / present_count;
}

int32_t pir_compute_square_root(int32_t value) {
    return value < 0 ? PIR_INVALID_ARGUMENT : beats_compute_square_root((uint32_t)value);
}

/* Add the power of an even `length` of `series` at BIN_GROUP frequencies w to `powers`, by the
 * Goertzel algorithm. `twice_cosines` holds 2 * cos(w) in Q12. The bins share the sample loads. */
static BEATS_OPTIMIZE_SPEED void add_bin_powers(const int16_t *series, int32_t length,
                                                const int32_t *twice_cosines, int32_t *powers) {
    int32_t a[BIN_GROUP] = {0, 0, 0}, b[BIN_GROUP] = {0, 0, 0};
    for (const int16_t *end = series + length; series < end; series += 2) {
        PIR_UNROLL(3)
        for (int32_t i = 0; i < BIN_GROUP; i++)
            b[i] = series[0] + (twice_cosines[i] * a[i] >> 12) - b[i];
        PIR_UNROLL(3)
        for (int32_t i = 0; i < BIN_GROUP; i++)
            a[i] = series[1] + (twice_cosines[i] * b[i] >> 12) - a[i];
    }
    PIR_UNROLL(3)
    for (int32_t i = 0; i < BIN_GROUP; i++) {
        int64_t power = (int64_t)a[i] * a[i] + (int64_t)b[i] * b[i] -
                        ((int64_t)(twice_cosines[i] * a[i]) * b[i] >> 12);
        powers[i] += beats_max((int32_t)(power >> 8), 0);
    }
}

/* Add the power spectrum of `series` to `powers`. `step` is one bin in radians per element, Q28. */
static void add_spectrum(const int16_t *series, int32_t length, int32_t step, int32_t *powers) {
    /* The Chebyshev recurrence gives 2 * cos(bin * step) in Q28. */
    int32_t factor = (1 << 29) - (int32_t)((int64_t)step * step >> 28);
    int32_t previous = factor, current = 1 << 29, twice_cosines[BINS];
    for (int32_t bin = -PIR_PULSE_FIRST_BIN; bin < BINS; bin++) {
        if (bin >= 0) twice_cosines[bin] = current >> 16;
        int32_t next = (int32_t)((int64_t)current * factor >> 28) - previous;
        previous = current, current = next;
    }
    for (int32_t bin = 0; bin < BINS; bin += BIN_GROUP)
        add_bin_powers(series, length & ~1, twice_cosines + bin, powers + bin);
}

/* Scale `powers` so that the highest is at most 2^bits. */
static void normalize_powers(int32_t *powers, int32_t bits) {
    int32_t highest = 0;
    for (int32_t i = 0; i < BINS; i++) highest = beats_max(highest, powers[i]);
    int32_t shift = beats_max(beats_compute_level(highest) / 16 - 15, 0);
    for (int32_t i = 0; i < BINS; i++)
        powers[i] = (powers[i] >> shift << bits) / ((highest >> shift) + 1);
}

/* The spectrum of the PPG's slope at 15.6 Hz, divided by the frequency. */
static void compute_ppg_spectrum(const beats_workspace *workspace, motion_workspace *motion) {
    const int16_t *signal = workspace->signal + PIR_TAIL_SAMPLES / 4;
    int32_t length = beats_max(workspace->sample_count / 8 - 1, 1), slope_sum = length;
    int32_t drift = (signal[2 * length] - signal[0]) / length;
    for (int32_t i = 0; i < length; i++)
        slope_sum += beats_abs(signal[2 * i + 2] - signal[2 * i] - drift);
    /* Clipping at three times the mean slope limits the effect of an impact. */
    for (int32_t i = 0; i < length; i++) {
        int32_t slope = signal[2 * i + 2] - signal[2 * i] - drift;
        motion->series[0][i] = (int16_t)beats_clamp(slope * (MAX_VALUE / 3) * length / slope_sum,
                                                    -MAX_VALUE, MAX_VALUE);
    }
    int32_t *powers = motion->ppg_powers;
    add_spectrum(motion->series[0], length, PI_Q28 / beats_max(workspace->sample_count, 900) * 4,
                 powers);
    for (int32_t i = 0; i < BINS; i++) powers[i] = powers[i] * 64 / (PIR_PULSE_FIRST_BIN + i);
    normalize_powers(powers, 14);
}

/* The axes' summed spectra at half their sample rate, times the squared frequency: skin moves
 * against the sensor more at the gait's harmonics than the acceleration's own spectrum suggests. */
static void compute_motion_spectrum(const int32_t *const *axes, int32_t count,
                                    motion_workspace *motion) {
    int32_t length = count / 2, highest = 1, *powers = motion->motion_powers;
    for (int32_t axis = 0; axis < AXES; axis++) {
        int32_t mean;
        compute_mean(axes[axis], count, &mean);
        for (int32_t i = 0; i < length; i++) {
            int32_t value =
                get_deviation(axes[axis][2 * i], mean) + get_deviation(axes[axis][2 * i + 1], mean);
            motion->series[axis][i] = (int16_t)value;
            highest = beats_max(highest, beats_abs(value));
        }
    }
    for (int32_t axis = 0; axis < AXES; axis++) {
        int16_t *series = motion->series[axis];
        for (int32_t i = 0; i < length; i++) series[i] = (int16_t)(series[i] * MAX_VALUE / highest);
        add_spectrum(series, length, PI_Q28 / count, powers);
    }
    for (int32_t i = 0; i < BINS; i++)
        powers[i] = powers[i] * (PIR_PULSE_FIRST_BIN + i) / 16 * (PIR_PULSE_FIRST_BIN + i);
    /* The artifact is not linear in the acceleration, so it also has power at twice each rate. */
    for (int32_t i = BINS - 1; i >= PIR_PULSE_FIRST_BIN; i--)
        powers[i] = beats_max(powers[i], powers[(i - PIR_PULSE_FIRST_BIN) / 2] / 4);
    normalize_powers(powers, 10);
}

/* Predict the artifact's power in each bin by a local regression of the PPG on the motion. */
static void predict_artifacts(motion_workspace *motion) {
    const int32_t *ppg = motion->ppg_powers, *accel = motion->motion_powers;
    int32_t products = 0, squares = GAIN_REGULARIZATION;
    for (int32_t i = -GAIN_RADIUS; i < BINS; i++) {
        int32_t added = i + GAIN_RADIUS, removed = i - GAIN_RADIUS - 1;
        if (added < BINS)
            products += ppg[added] * accel[added], squares += accel[added] * accel[added];
        if (removed >= 0)
            products -= ppg[removed] * accel[removed], squares -= accel[removed] * accel[removed];
        /* The fit includes any pulse near the motion, so only 0.7 of it is attributed to motion. */
        if (i >= 0) motion->artifact_powers[i] = products / (squares >> 10) * accel[i] / 1463;
    }
}

BEATS_OPTIMIZE_SIZE int32_t pir_compare_spectra(pir_buffer scratch, pir_ints x, pir_ints y,
                                                pir_ints z, int32_t count,
                                                pir_short_buffer spectra) {
    beats_workspace *workspace = beats_validate_workspace(scratch);
    if (!workspace || count < PIR_MIN_MOTION_SAMPLES || count > PIR_MAX_MOTION_SAMPLES ||
        x.count < (uint32_t)count || y.count < (uint32_t)count || z.count < (uint32_t)count ||
        spectra.count < 2 * BINS)
        return PIR_INVALID_ARGUMENT;
    motion_workspace *motion = (motion_workspace *)scratch.data;
    const int32_t *axes[AXES] = {x.data, y.data, z.data};
    const int32_t *powers = motion->ppg_powers, *artifacts = motion->artifact_powers;
    for (int32_t i = 0; i < BINS; i++) motion->ppg_powers[i] = motion->motion_powers[i] = 0;
    compute_ppg_spectrum(workspace, motion);
    compute_motion_spectrum(axes, count, motion);
    predict_artifacts(motion);
    /* The noise is the mean power, with the bins that motion explains attenuated. */
    int32_t mean = BINS, noise = BINS;
    for (int32_t i = 0; i < BINS; i++) mean += powers[i];
    mean /= BINS;
    for (int32_t i = 0; i < BINS; i++) noise += powers[i] * mean / (mean + 4 * artifacts[i]);
    noise /= BINS;
    for (int32_t i = 0; i < BINS; i++) {
        int32_t power = powers[i], artifact = artifacts[i],
                expected = beats_max(noise + artifact, 1);
        spectra.data[i] = (int16_t)beats_min(64 * power / expected, MAX_PROMINENCE);
        spectra.data[BINS + i] = (int16_t)(64 * artifact / expected);
    }
    return 0;
}

/* Return the relative likelihood (below 2^15) that the pulse is in `bin`. Motion hides the pulse
 * without ruling it out, so a bin that motion dominates keeps a moderate likelihood. */
static int32_t compute_likelihood(const int16_t *spectra, int32_t bin) {
    int32_t prominence = beats_clamp(spectra[bin], 0, MAX_PROMINENCE),
            share = beats_clamp(spectra[BINS + bin], 0, 64);
    int32_t support = 3 + prominence * (64 - share) / 64 + share / 2;
    /* Rates below 70 and above 190 bpm are rare in exercise. */
    int32_t plausibility = beats_min(beats_min(4 + 4 * bin, 26 + 5 * (BINS - 1 - bin) / 2), 64);
    return support * beats_compute_square_root(16 * (uint32_t)support) * plausibility / 1024 + 1;
}

BEATS_OPTIMIZE_SIZE int32_t pir_update_belief(pir_int_buffer belief, pir_shorts spectra) {
    if (belief.count < BINS || spectra.count < 2 * BINS) return PIR_INVALID_ARGUMENT;
    /* The change of rate between windows has a Laplace distribution with a scale of 5 bpm: a decay
     * of 11/16 per bin, applied in both directions. */
    int32_t *probabilities = belief.data, from_below[BINS], sum = 0;
    for (int32_t i = 0; i < BINS; i++) {
        from_below[i] = sum * 11 / 16;
        sum = from_below[i] + (probabilities[i] = beats_clamp(probabilities[i], 0, BELIEF_ONE));
    }
    uint32_t total = 0;
    sum = 0;
    for (int32_t i = BINS - 1; i >= 0; i--) {
        sum = sum * 11 / 16 + probabilities[i];
        int32_t prior = (from_below[i] + sum) * 5 / 27 + JUMP_PROBABILITY;
        probabilities[i] = (int32_t)((int64_t)prior * compute_likelihood(spectra.data, i) >> 10);
        total += (uint32_t)probabilities[i];
    }
    uint32_t factor = (1u << 31) / (total + 1);
    int32_t best_bin = 0, best_mass = -1;
    for (int32_t i = 0; i < BINS; i++)
        probabilities[i] = (int32_t)((uint32_t)probabilities[i] * factor >> 11);
    for (int32_t i = 2; i < BINS - 2; i++) {
        const int32_t *p = probabilities + i;
        int32_t mass = p[-2] + 2 * (p[-1] + p[1]) + 3 * p[0] + p[2];
        if (mass > best_mass) best_mass = mass, best_bin = i;
    }
    return best_bin;
}
