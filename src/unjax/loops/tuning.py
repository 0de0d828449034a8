"""Every threshold that decides whether a choice pays, in run time, memory or time to compile.

None is a limit that correctness needs; those stay beside their code. Work and cost are counted in
additions, and sizes in elements unless the name says bytes. Read them as `tuning.NAME`, so that a
test can change one. A symbolic size counts as its `likely` value.
"""

# The machine and the loop IR.
LANES = 16  # The elements in a vector; also the rows in a block.
CACHE_LINE_BYTES = 64  # Accesses further apart than this share no cache line.
TINY_AXIS = 4  # An axis up to this long is unrolled, and stored outermost.
LONGEST_SELECT_CHAIN = 4  # A choice among more values reads a table.
INDEX_DIVISION_COST = 4  # The cost of a quotient or a remainder of indices.

# Building a nest.
LONG_LOOP = 16  # From this many steps a loop fills a vector, so tiny axes make way for it.
LONG_COLUMN = 32  # An axis this long is stored inside the shorter rows that follow it.
LONG_REDUCTION = 64  # A shorter reduced axis is a poorer choice for the innermost loop.
SHORT_REDUCTION_PENALTY = 0.5  # How much poorer, where an access with gaps counts 1.
MOST_UNROLLED_COPIES = 16  # Of a loop's body, when its tiny axes are unrolled.
MOST_UNROLLED_NODES = 800  # In all those copies together.
MANY_ROWS = 256  # From this many short rows, the loop over them stays outermost.
SHORT_ROW = 64  # The longest row that counts as short there.

# Lowering: which arrays become scalar variables.
TINY_VECTOR = 6  # An array of any shape, up to this size.
TINY_ARRAY = 16  # An array whose axes are all tiny, up to this size.
MOST_SCALAR_OPERATIONS = 8000  # A program that would have more gets a lower limit.

# Lowering: which values are stored.
CHEAP = 4  # An element that costs no more is recomputed wherever it is used.
CHEAP_IF_REREAD = 1  # The same, if one user reads each element several times.
CHEAP_IF_EXPANDED = 12  # The same, for an expanded value.
EXPANSION = 8  # An expanded value is this many times larger than all that it is computed from.
EXPANDED_SIZE = 1 << 16  # And it is at least this large.
RECOMPUTE_COST = 150  # Up to this cost an expanded value is recomputed rather than stored whole.
HUGE_SIZE = 1 << 22  # From this size it is recomputed at any cost.
MOST_NODES = 600  # A larger expression is stored before it is indexed anew.
MOST_WORK = 800  # A costlier expression is stored at once, as it would compile slowly.
MANY_READS = 32  # An array like `[N, 3]` that is read this often is first copied as `[3, N]`.

# Lowering: the form that an operation takes.
MOST_INLINE_PARTS = 3  # A concatenation of more arrays is stored, rather than made of selects.
MOST_TINY_UPDATES = 16  # Up to this many updates of a tiny array become selects.
LARGE_UPDATE_SHARE = 4  # An update that covers one part in this many rewrites the whole array.
MOST_INDEX_TESTS = 6  # A smaller update is a select until this many pile up in one expression.
MOST_UNROLLED_TERMS = 9  # A reduction of up to this many elements needs no loop.
MOST_UNROLLED_TINY_TERMS = 16  # The same, for the reduction of a tiny array.
MOST_UNROLLED_TERM_NODES = 1200  # A larger unrolled reduction is a loop after all.

# Products.
SMALLEST_ROUTINE_PRODUCT = 1 << 14  # From this many multiplications a product calls the routine.
WIDE_PRODUCT = 32  # From this many columns it does so for just two rows.
FEWEST_FEATURES = 8  # A convolution with fewer would leave most of the routine's lanes idle.
TRANSPOSE_COST = 1  # Of one element, where a multiplication of whole vectors is 1.
LARGEST_PREPACKED_PRODUCT = 10**9  # A larger one spends next to no time packing.

# Fusing. The time to compile a loop grows with the square of its length.
FUSION_REACH = 100  # How many statements back a loop looks for a partner.
LARGEST_FUSED_BODY = 1500  # The most code, in additions, in a merged innermost loop.
LARGEST_FUSED_NEST = 3000  # The same, for a loop that holds others.
HUGE_BYTES = 1 << 24  # Fusing loops that each store this much makes all their results live at once,
MOST_HUGE_STORES = 4  # so independent ones are merged only up to this many.
LOST_VECTOR = 4  # A loop may give up its vectors to join one that does this much more work.

# Joining.
LONGEST_JOINED_ROW = 256  # A longer row gains nothing from being joined to the next.

# Cutting.
SHORTEST_CUT_LOOP = 16  # A shorter loop keeps its tests.
MOST_PIECES = 7  # So does one that would fall into more pieces.
MOST_CUT_INNER_NODES = 3000  # The most code that cutting an innermost loop may add.
MOST_CUT_OUTER_NODES = 200  # Less for an outer loop, whose test is only a mask in the inner one.
SHORTEST_ALIGNED_PIECE = 400  # From this length a piece gets one more cut, at a whole vector.

# Blocks of rows.
BATCHED_TIME_SHARE = 0.75  # The estimated time must fall at least to this share.
MOST_BLOCK_BYTES = 1 << 15  # The local buffers of a block must fit in this, to stay in the cache.
GAP_COST = 1.5  # The estimate for each vector that an access with gaps touches.
FOLD_COST = 16  # The estimate for joining the lanes of one reduction.
LOOP_COST = 2  # The estimate for entering an inner loop.

# Columns.
FEWEST_COLUMNS = 5  # A loop that takes this many of one matrix gets copies of them.
WORK_PER_COLUMN = 8  # A lighter loop gains less from its vectors than the copies cost.

# Overlapping the last vector.
MOST_OVERLAPPED_VECTORS = 8  # Beside more, the end of the loop hardly counts.
OVERLAP_SHARE = 12  # A chip without vectors does at most one part in this many twice.
LEAST_OVERLAPPED_WORK = 100  # Of one iteration.
LONG_FUNCTION = 12  # An operation of this cost is a routine of many steps.

# Tiling.
TILE = 16  # The side of a tile.
SHORTEST_TILED_LOOP = 64  # Both loops must be this long.
SMALLEST_TILED_BYTES = 1 << 18  # A smaller array stays in the cache however it is crossed.

# Lanes.
FEW_LANES = 8  # For a reduction too short to fill all the lanes twice.
LONG_FOLDED_ROW = 2048  # The lanes of a shorter row are joined by halves, as that time then counts.
SHORTEST_VECTOR_LOOP = 4  # A shorter loop is not vectorised.
MOST_REGISTER_BYTES = 1 << 10  # Of the sums that stay in registers while a loop adds to them.
LONGEST_UNROLLED_ROW = 16  # A chip without vectors has registers for a row of this many sums.
JAMMED_TERMS = 4  # Each pass over a longer row adds this many products to it.
LARGEST_JAMMED_BYTES = 1 << 15  # A matrix beyond the first-level cache is faster read in order.
MOST_REPEATED_WORK = 1000  # In all the copies that a compiler makes of a loop with narrow arrays.

# Threads.
THREADED_WORK = 1 << 21  # Enough for threads: about 100 µs, against some 10 to wake one.
THREADED_WORK_IF_REPEATED = 1 << 22  # More inside a long scan, where barriers stall a busy machine.
THREADED_WORK_IF_AWAKE = 1 << 17  # Less just after other threaded work.
PACED_WORK = 1 << 19  # From this much up to that, the loop times itself and uses them if they pay.
MANY_STEPS = 64  # From this many steps a loop counts as long. So does any `while`.
HEAVY_ITERATION = 1 << 19  # From this much, threads share the inside of a symbolic loop too.
UNLIKELY_WORK = 1 << 12  # Symbolic sizes may give a loop this many times its likely work.
SHORTEST_SHARED_ROW = 1 << 12  # A shorter innermost loop is not divided among chunks.
MOST_CHUNKS = 32  # And so the most threads that one loop can use.
MOST_PRIVATE_BYTES = 1 << 22  # Fewer chunks, if their own buffers would together exceed this.
WORK_PER_PARTIAL = 256  # Fewer, too, unless each does this much per element of its partial result.

# Tiles of rows, or of a batch, that go through many equations.
PRODUCT_SPEEDUP = 4  # The routine does this many multiplications in the time of an addition.
SCALAR_WORK = 16  # Of an operation on one element, which fills no vector.
LIKELY_STEPS = 20  # Of a `while`.
SEED_SHARE = 20  # Work of less than one part in this many does not count.
MINOR_SHARE = 4  # A cost of one part in this many is worth paying for tiles.
FEWEST_TILES = 4  # Fewer would leave threads idle.
PREFERRED_TILES = 16  # Even if larger ones would fit the cache.
LEAST_TILE_WORK = 1 << 17  # Less would not pay for handing a tile to a thread.
TILE_BYTES = 1 << 16  # For a tile of the largest array, so that several fit the second-level cache.
LOOP_TILE_BYTES = 1 << 12  # The same for an array in a loop, and the first-level cache.
FEWEST_TILE_LANES = 32  # In a tile whose axis is the one that fills the vectors.
SHORTEST_TILE_RUN_BYTES = 128  # Of neighbours in memory, in a tile that cuts through rows.
FEWEST_TILE_ROWS = 32  # Of a product, which packs its other factor again for each tile.
LARGE_FACTOR_BYTES = 1 << 20  # Such a factor comes from further away, and needs more rows.
FEWEST_TILE_TERMS = 64  # Of a product whose sums are split.
REPEATED_COST = 24  # A value that costs no more is computed again rather than stored for later.
SMALL_PRODUCT = 1 << 13  # One with fewer results is shared among threads by its terms.
PASSING_COST = 3  # The work of passing one byte through memory.
WORK_PER_TILED_PARTIAL = 1024  # A chunk of tiles does this much for each element of its totals.
WORKER_BYTES = 1 << 25  # The memory of all the threads together, unless that allows too few.
FEWEST_WORKERS = 8

# Tidying.
LARGEST_NESTED = 8  # An expression of more operations keeps a variable of its own.

# Memory.
LARGEST_STACK_BYTES = 512  # A larger buffer goes in the workspace.
LARGEST_LOCAL_STACK_BYTES = 4096  # The same, for a buffer that is local to a loop.
STACK_BYTES = 1 << 14  # The most on the stack for the function, and again for each loop.
MOST_STACK_ARRAYS = 100  # The same, as a number of buffers.
LARGEST_SMALL_STACK_BYTES = 256  # With UNJAX_SMALL_STACK, a larger buffer leaves the stack.
SMALL_STACK_BYTES = 1536  # The most that then stays there for the function,
SMALL_NEST_STACK_BYTES = 512  # and for each nest.
PAGE_BYTES = 4096  # Buffers that lie whole pages apart contend for the same cache sets.
STAGGER_LINES = 9  # So this many cache lines are left free after such a buffer.


def threaded_work(steps: int, is_fixed: bool = True) -> int:
    """The work that is worth threads, inside loops that take this many steps."""
    if steps < MANY_STEPS:
        return THREADED_WORK
    return min(PACED_WORK, THREADED_WORK_IF_REPEATED) if is_fixed else THREADED_WORK_IF_REPEATED


def is_paced(steps: int, work: int) -> bool:
    return steps >= MANY_STEPS and work < THREADED_WORK_IF_REPEATED
