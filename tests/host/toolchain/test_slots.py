from hypothesis import given
from hypothesis import strategies as st

from pirboards.journal import PAGE_BYTES
from pirlink.toolchain.slots import allocate_slot

PARTITION_BYTES = 64 * PAGE_BYTES


@given(st.integers(0, PARTITION_BYTES), st.lists(st.integers(1, 200_000), min_size=1, max_size=5))
def test_slots_avoid_user_image_and_current_firmware(user_bytes, image_sizes):
    free_pages = 64 - max(1, -(-user_bytes // PAGE_BYTES))
    current = None
    for image_bytes in image_sizes:
        page_count = -(-image_bytes // PAGE_BYTES) + 1
        slot = allocate_slot(image_bytes, user_bytes, PARTITION_BYTES, current)
        assert (slot is not None) == (page_count <= free_pages)
        if slot:
            assert max(1, user_bytes) <= slot.offset < slot.end <= PARTITION_BYTES
            assert slot.offset % PAGE_BYTES == 0
            if current and page_count + (current.end - current.offset) // PAGE_BYTES <= free_pages:
                assert not slot.overlaps(current)
            current = slot
