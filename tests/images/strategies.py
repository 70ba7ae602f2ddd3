from hypothesis import strategies as st


@st.composite
def layouts(draw, rank):
    """A function that stores a tensor in any order of dimensions, with any gaps and offset."""
    order = draw(st.permutations(range(rank)))
    gaps = draw(
        st.lists(
            st.sampled_from([(0, 1), (0, 1), (0, 1), (1, 1), (3, 1), (0, 2)]),
            min_size=rank,
            max_size=rank,
        )
    )

    def store(tensor):
        permuted = tensor.permute(order)
        whole = permuted.new_empty(
            [start + size * step for size, (start, step) in zip(permuted.shape, gaps, strict=True)]
        )
        view = whole[tuple(slice(start, None, step) for start, step in gaps)].copy_(permuted)
        return view.permute([order.index(dim) for dim in range(rank)])

    return store
