/* In-place ChaCha20-Poly1305 (RFC 8439). No branch or memory address depends on a secret. */
#ifndef PIR_AEAD_H
#define PIR_AEAD_H

#include "span.h"

/* Encrypt a message in place with ChaCha20-Poly1305 (RFC 8439) and append its tag.
 *
 * Args:
 *     data: Holds the plaintext; at least start + length + tag_bytes bytes.
 *     start: Byte offset of the plaintext in `data`; 0 or more.
 *     length: Length of the plaintext in bytes; 0 or more.
 *     key: 32 bytes.
 *     nonce: 12 bytes. It must never be reused with the same key.
 *     header: Associated data of any length, authenticated but not encrypted.
 *     tag_bytes: 16 for the full tag, or 8 for its first half.
 *
 * Returns:
 *     length + tag_bytes.
 */
PIR_API int32_t pir_seal(pir_buffer data, int32_t start, int32_t length, pir_bytes key,
                         pir_bytes nonce, pir_bytes header, int32_t tag_bytes);

/* Verify the tag that follows a ciphertext and, if it is valid, decrypt in place.
 *
 * Args:
 *     data: Holds the ciphertext and the tag; at least start + length + tag_bytes bytes.
 *     start: Byte offset of the ciphertext in `data`; 0 or more.
 *     length: Length of the ciphertext in bytes, without the tag; 0 or more.
 *     key: 32 bytes.
 *     nonce: The 12 bytes that were passed to `seal`.
 *     header: The associated data that was passed to `seal`.
 *     tag_bytes: 8 or 16.
 *
 * Returns:
 *     1 on success, or 0 if authentication failed, in which case `data` is unchanged.
 */
PIR_API int32_t pir_unseal(pir_buffer data, int32_t start, int32_t length, pir_bytes key,
                           pir_bytes nonce, pir_bytes header, int32_t tag_bytes);

#endif
