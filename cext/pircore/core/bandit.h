/* Per-arm ridge regression for a linear contextual bandit, in 64-bit fixed point. It supports
 * LinUCB (Li et al., 2010) and linear Thompson sampling (Agrawal and Goyal, 2013). */
#ifndef PIR_BANDIT_H
#define PIR_BANDIT_H

#include "span.h"

#define PIR_BANDIT_MAX_ARMS 8
#define PIR_BANDIT_MAX_FEATURES 12
#define PIR_BANDIT_MAX_RIDGE 1024

/* Compute the size of a bandit's state.
 *
 * Args:
 *     arm_count: 1 to BANDIT_MAX_ARMS.
 *     feature_count: 1 to BANDIT_MAX_FEATURES.
 *
 * Returns:
 *     The size in bytes.
 */
PIR_API int32_t pir_bandit_get_state_bytes(int32_t arm_count, int32_t feature_count);

/* Initialize every arm with zero weights and a covariance of I / ridge.
 *
 * Args:
 *     state: Output; word aligned and at least as long as `bandit_get_state_bytes` specifies.
 *     arm_count: 1 to BANDIT_MAX_ARMS.
 *     feature_count: 1 to BANDIT_MAX_FEATURES.
 *     ridge: Integer regularization strength; 1 to BANDIT_MAX_RIDGE.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_bandit_init(pir_raw_word_buffer state, int32_t arm_count, int32_t feature_count,
                                int32_t ridge);

/* Seed the random generator used for Thompson sampling.
 *
 * Args:
 *     state: A buffer initialized by `bandit_init`.
 *     seed: Any int32 value.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_bandit_seed(pir_raw_word_buffer state, int32_t seed);

/* Replace the weights of one arm.
 *
 * Args:
 *     state: A buffer initialized by `bandit_init`.
 *     arm: 0 to arm_count - 1.
 *     weights: feature_count Q16 values, saturated at +/-4096.0.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_bandit_set_weights(pir_raw_word_buffer state, int32_t arm, pir_ints weights);

/* Estimate the reward of one arm.
 *
 * Args:
 *     state: A buffer initialized by `bandit_init`.
 *     arm: 0 to arm_count - 1.
 *     context: feature_count Q16 values, saturated at +/-2.0.
 *
 * Returns:
 *     The expected reward in Q16.
 */
PIR_API int32_t pir_bandit_estimate(pir_raw_word_buffer state, int32_t arm, pir_ints context);

/* Select the arm that maximizes the expected reward plus `scale` standard deviations.
 *
 * Args:
 *     state: A buffer initialized by `bandit_init`.
 *     context: feature_count Q16 values, saturated at +/-2.0.
 *     scale: Exploration factor in Q16.
 *     allowed_mask: Bit i is set if arm i may be selected. At least one arm must be allowed.
 *     is_thompson: If nonzero, `scale` is multiplied by a standard normal variate for each arm.
 *
 * Returns:
 *     The arm's index; the lowest index in a tie.
 */
PIR_API int32_t pir_bandit_choose(pir_raw_word_buffer state, pir_ints context, int32_t scale,
                                  int32_t allowed_mask, int32_t is_thompson);

/* Update one arm with an observed reward, by the Sherman-Morrison formula.
 *
 * Args:
 *     state: A buffer initialized by `bandit_init`.
 *     arm: 0 to arm_count - 1.
 *     context: feature_count Q16 values, saturated at +/-2.0.
 *     reward: Q16, saturated at +/-8.0.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_bandit_update(pir_raw_word_buffer state, int32_t arm, pir_ints context,
                                  int32_t reward);

/* Move every arm's covariance toward its prior, I / ridge. The weights are unchanged.
 *
 * Args:
 *     state: A buffer initialized by `bandit_init`.
 *     shift: 0 to 31. The covariance moves by 2^-shift of its difference from the prior.
 *
 * Returns:
 *     0.
 */
PIR_API int32_t pir_bandit_forget(pir_raw_word_buffer state, int32_t shift);

#endif
