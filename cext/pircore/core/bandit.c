/* Recursive least squares. Each arm stores its weights and the lower triangle of its covariance.
 *
 * With collinear contexts, the covariance stays near 1 in some directions and decreases as 1/n in
 * others, in steps of 1/n^2. Resolving those steps requires 61 fractional bits.
 *
 * Sums are unsigned, so a corrupt state causes wraparound instead of undefined signed overflow. */
#include "bandit.h"

#include "hash.h"

#define Q16_ONE 65536
#define FEATURE_LIMIT (2 * Q16_ONE)
#define REWARD_LIMIT (8 * Q16_ONE)
#define WEIGHT_LIMIT (4096 * Q16_ONE)
#define MAX_TRIANGLE_LENGTH (PIR_BANDIT_MAX_FEATURES * (PIR_BANDIT_MAX_FEATURES + 1) / 2)

/* The native module is loaded into the node's heap, so inlining would cost RAM. */
#define STATIC_NOINLINE PIR_NOINLINE static

typedef uint64_t PIR_ALIGNED(4) PIR_MAY_ALIAS fixed64;

typedef struct PIR_MAY_ALIAS {
    int32_t arm_count, feature_count;
    uint32_t rng_counter, prior_variance; /* prior_variance is Q31 */
    fixed64 parameters[];                 /* per arm: Q44 weights, then Q61 covariance */
} bandit_state;

static int32_t clamp_symmetric(int64_t value, int32_t limit) {
    return value > limit ? limit : value < -limit ? -limit : value;
}

/* Return a * b / 2^32, with `a` interpreted as signed. */
static inline uint64_t multiply_shift32(uint64_t a, int32_t b) {
    return (int64_t)(int32_t)(a >> 32) * b + ((int64_t)(uint32_t)a * b >> 32);
}

/* Return a * b / 2^64 for signed operands, with an error of at most 2. */
static inline uint64_t multiply_shift64(uint64_t a, uint64_t b) {
    return multiply_shift32(a, b >> 32) + ((int64_t)(int32_t)(a >> 32) * (uint32_t)b >> 32);
}

/* Return 1 / value in Q30 by long division. `value` is Q56 and at least 1.0. */
static int32_t compute_reciprocal(uint64_t value) {
    uint64_t remainder = 1ull << 56;
    int32_t quotient = 0;
    for (int32_t bit = 1 << 30; bit; bit >>= 1, remainder <<= 1) {
        if (remainder >= value) {
            remainder -= value;
            quotient |= bit;
        }
    }
    return quotient;
}

/* Return the Q16 square root of a Q56 variance by Newton's method. Returns 0 for a variance below
 * 2^-32, including one that rounding has made negative. */
static int32_t compute_square_root(int64_t variance) {
    if (variance < 1 << 24) {
        return 0;
    }
    int is_large = variance >> 56 != 0;
    uint32_t radicand = is_large ? variance >> 32 : variance >> 24;
    uint32_t root = 1u << (33 - pir_count_leading_zeros(radicand)) / 2;
    for (uint32_t next; (next = (root + radicand / root) / 2) < root;) {
        root = next;
    }
    return is_large ? root << 4 : root;
}

/* Return an approximately standard normal variate in Q8. The sum of 12 uniform bytes has a standard
 * deviation of 256 (Irwin-Hall distribution). */
static int32_t sample_normal(bandit_state *bandit) {
    uint32_t byte_sums = 0;
    for (int n = 0; n < 3; n++) {
        uint32_t bytes = pir_hash32(bandit->rng_counter += 0x9E3779B9u);
        byte_sums += (bytes & 0x00FF00FFu) + (bytes >> 8 & 0x00FF00FFu);
    }
    return (int32_t)((byte_sums & 0xFFFF) + (byte_sums >> 16)) - 6 * 255;
}

static int32_t count_arm_parameters(int32_t feature_count) {
    return feature_count * (feature_count + 3) / 2;
}

int32_t pir_bandit_get_state_bytes(int32_t arm_count, int32_t feature_count) {
    if (arm_count < 1 || arm_count > PIR_BANDIT_MAX_ARMS || feature_count < 1 ||
        feature_count > PIR_BANDIT_MAX_FEATURES) {
        return PIR_INVALID_ARGUMENT;
    }
    return sizeof(bandit_state) + arm_count * count_arm_parameters(feature_count) * sizeof(fixed64);
}

/* Return the bandit stored in `state`, or null if its dimensions exceed the buffer. */
STATIC_NOINLINE bandit_state *validate_state(pir_raw_word_buffer state) {
    bandit_state *bandit = (bandit_state *)state.data;
    int is_valid =
        state.count >= sizeof(bandit_state) / 4 &&
        pir_is_in_bounds(state.count, 0,
                         pir_bandit_get_state_bytes(bandit->arm_count, bandit->feature_count) / 4);
    return is_valid ? bandit : 0;
}

/* Return the parameters of `arm`, or null if `bandit` is null, `arm` is out of range, or `values`
 * does not have feature_count elements. */
STATIC_NOINLINE fixed64 *get_arm_parameters(bandit_state *bandit, int32_t arm, pir_ints values) {
    int is_valid = bandit && pir_is_in_bounds(bandit->arm_count, arm, 1) &&
                   values.count == (uint32_t)bandit->feature_count;
    return is_valid ? bandit->parameters + arm * count_arm_parameters(bandit->feature_count) : 0;
}

/* Clamp each Q16 feature to FEATURE_LIMIT and write it to `x` in Q29. */
STATIC_NOINLINE void convert_context(int32_t *x, pir_ints context) {
    for (uint32_t i = 0; i < context.count; i++) {
        x[i] = clamp_symmetric(context.data[i], FEATURE_LIMIT) * (1 << 13);
    }
}

/* Return the dot product with the Q29 vector `x`. It has 3 fewer fractional bits than
 * `parameters`. */
STATIC_NOINLINE int64_t compute_dot_product(const fixed64 *parameters, const int32_t *x,
                                            uint32_t count) {
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        sum += multiply_shift32(parameters[i], x[i]);
    }
    return sum;
}

int32_t pir_bandit_init(pir_raw_word_buffer state, int32_t arm_count, int32_t feature_count,
                        int32_t ridge) {
    if (!pir_is_in_bounds(state.count, 0,
                          pir_bandit_get_state_bytes(arm_count, feature_count) / 4) ||
        ridge < 1 || ridge > PIR_BANDIT_MAX_RIDGE) {
        return PIR_INVALID_ARGUMENT;
    }
    bandit_state *bandit = (bandit_state *)state.data;
    bandit->arm_count = arm_count;
    bandit->feature_count = feature_count;
    bandit->rng_counter = 0;
    bandit->prior_variance = 0x80000000u / ridge;
    /* volatile prevents the compiler from emitting a memset call. */
    volatile fixed64 *parameters = bandit->parameters;
    for (int32_t n = arm_count * count_arm_parameters(feature_count); n--;) {
        parameters[n] = 0;
    }
    return pir_bandit_forget(state, 0);
}

int32_t pir_bandit_seed(pir_raw_word_buffer state, int32_t seed) {
    bandit_state *bandit = validate_state(state);
    if (!bandit) {
        return PIR_INVALID_ARGUMENT;
    }
    bandit->rng_counter = pir_hash32(seed);
    return 0;
}

int32_t pir_bandit_set_weights(pir_raw_word_buffer state, int32_t arm, pir_ints weights) {
    fixed64 *parameters = get_arm_parameters(validate_state(state), arm, weights);
    if (!parameters) {
        return PIR_INVALID_ARGUMENT;
    }
    for (uint32_t i = 0; i < weights.count; i++) {
        parameters[i] = (uint64_t)clamp_symmetric(weights.data[i], WEIGHT_LIMIT) << 28;
    }
    return 0;
}

int32_t pir_bandit_estimate(pir_raw_word_buffer state, int32_t arm, pir_ints context) {
    const fixed64 *weights = get_arm_parameters(validate_state(state), arm, context);
    if (!weights) {
        return PIR_INVALID_ARGUMENT;
    }
    int32_t x[PIR_BANDIT_MAX_FEATURES];
    convert_context(x, context);
    return clamp_symmetric(compute_dot_product(weights, x, context.count) >> 25, INT32_MAX);
}

int32_t pir_bandit_choose(pir_raw_word_buffer state, pir_ints context, int32_t scale,
                          int32_t allowed_mask, int32_t is_thompson) {
    bandit_state *bandit = validate_state(state);
    const fixed64 *weights = get_arm_parameters(bandit, 0, context);
    if (!weights) {
        return PIR_INVALID_ARGUMENT;
    }
    uint32_t feature_count = context.count, triangle_length = 0;
    int32_t x[PIR_BANDIT_MAX_FEATURES],
        outer_product[MAX_TRIANGLE_LENGTH]; /* x * x^T in Q27, off-diagonal doubled */
    convert_context(x, context);
    for (uint32_t i = 0; i < feature_count; i++) {
        for (uint32_t j = 0; j < i; j++) {
            outer_product[triangle_length++] = (int64_t)x[i] * x[j] >> 30;
        }
        outer_product[triangle_length++] = (int64_t)x[i] * x[i] >> 31;
    }
    int32_t best_arm = PIR_INVALID_ARGUMENT;
    int64_t best_score = INT64_MIN;
    for (int32_t arm = 0; arm < bandit->arm_count;
         arm++, weights += feature_count + triangle_length) {
        if (!(allowed_mask >> arm & 1)) {
            continue;
        }
        /* Rounding errors do not accumulate here, so the upper 32 bits of the covariance
         * suffice. */
        uint64_t variance = 0;
        for (uint32_t n = 0; n < triangle_length; n++) {
            variance += (int64_t)(int32_t)(weights[feature_count + n] >> 32) * outer_product[n];
        }
        int32_t standard_deviation =
            compute_square_root(variance) * (is_thompson ? sample_normal(bandit) : 256) >> 8;
        int64_t score = (compute_dot_product(weights, x, feature_count) >> 9) +
                        (int64_t)scale * standard_deviation;
        if (score > best_score) {
            best_arm = arm;
            best_score = score;
        }
    }
    return best_arm;
}

int32_t pir_bandit_update(pir_raw_word_buffer state, int32_t arm, pir_ints context,
                          int32_t reward) {
    fixed64 *weights = get_arm_parameters(validate_state(state), arm, context);
    if (!weights) {
        return PIR_INVALID_ARGUMENT;
    }
    uint32_t feature_count = context.count;
    int32_t x[PIR_BANDIT_MAX_FEATURES];
    fixed64 covariance_x[PIR_BANDIT_MAX_FEATURES]; /* covariance * x in Q58 */
    convert_context(x, context);
    fixed64 *entry = weights + feature_count;
    for (uint32_t i = 0; i < feature_count; i++) {
        covariance_x[i] = compute_dot_product(entry, x, i + 1);
        for (uint32_t j = 0; j < i; j++) {
            covariance_x[j] += multiply_shift32(entry[j], x[i]);
        }
        entry += i + 1;
    }
    int64_t variance = compute_dot_product(covariance_x, x, feature_count); /* Q55 */
    int32_t gain_scale =
        compute_reciprocal((1ull << 56) + (variance > 0 ? (uint64_t)variance << 1 : 0));
    uint64_t prediction_error = ((uint64_t)clamp_symmetric(reward, REWARD_LIMIT) << 25) -
                                compute_dot_product(weights, x, feature_count);
    entry = weights + feature_count;
    for (uint32_t i = 0; i < feature_count; i++) {
        /* The gain is at most 1/2, so it fits in Q63. */
        uint64_t gain = multiply_shift32(covariance_x[i] << 2, gain_scale) << 5;
        weights[i] += multiply_shift64(gain, prediction_error << 4);
        for (uint32_t j = 0; j <= i; j++) {
            *entry++ -= multiply_shift64(gain, covariance_x[j] << 2) << 2;
        }
    }
    return 0;
}

int32_t pir_bandit_forget(pir_raw_word_buffer state, int32_t shift) {
    bandit_state *bandit = validate_state(state);
    if (!bandit || shift < 0 || shift > 31) {
        return PIR_INVALID_ARGUMENT;
    }
    fixed64 *entry = bandit->parameters;
    for (int32_t arm = 0; arm < bandit->arm_count; arm++) {
        entry += bandit->feature_count;
        for (int32_t i = 0; i < bandit->feature_count; i++) {
            for (int32_t j = 0; j <= i; j++, entry++) {
                uint64_t prior = i == j ? (uint64_t)bandit->prior_variance << 30 : 0;
                *entry += (int64_t)(prior - *entry) >> shift;
            }
        }
    }
    return 0;
}
