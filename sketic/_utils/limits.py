"""Every size at which sketic changes how it computes.

Read them as ``limits.NAME``: ``tests/test_limits.py`` moves each one, and compares the
results on its two sides. ``benchmarks/fast_paths.py`` measures what each path gains.
"""

# Fast paths. Both sides give the same value, to the documented accuracy.
MOST_VALUES_AS_ATOMS = 28  # a column with more has fewer Gauss nodes than values
FEWEST_ROWS_TO_THIN = 50_000  # with fewer, few cells of the plane are crowded
FEWEST_ROWS_TO_THIN_TAILS = 1000  # the same for wider cells, where a solve is long
MOST_SITES_TO_THIN = 1000  # the same, where one side is not a line
FEWEST_ROWS_PER_ATOM_FOR_TABLE = 2  # a table's products then cost less than the pairs'
MOST_ATOMS_TO_FACTOR = 48  # up to here a kernel's factors cost less than the kernel
FEWEST_PRODUCTS_FOR_FLOAT32 = 5e5  # in a step; below, the casts cost what they save
FEWEST_CELLS_FOR_FLOAT32 = 2**12  # the same for a batch of screening's tables
LEAST_COST_FOR_COARSE_NULL = 3e6  # nanoseconds; a cheaper null does without a pilot
LEAST_COST_FOR_BRACKET = 3e8  # the same; a quicker null of ETIC has every order solved
FEWEST_ROWS_TO_SHARE_RANKS = 0  # columns without ties have one marginal, at any size
MOST_ROWS_TO_TAG = 2**15  # a row's number in more of its last bits makes false ties
MOST_SHARE_FOR_SPARSE = 0.2  # of non-zeros; an emptier table is screened as sparse
MOST_STORED_SHARE = 0.5  # a fuller sparse column is sorted as a dense one
NARROWEST_BANDWIDTH_FOR_TABLES = 0.01  # narrower ones would need too many nodes
LONGEST_RUN_FOR_SHARED_NODES = 0.1  # of the rows; it leaves a hole in the ranks
MOST_ROWS_TO_REFINE = 200_000  # with more, the general solver beats a finer table
FEWEST_ROWS_FOR_THREADS = 500  # smaller products are slower on several BLAS threads
FEWEST_PRODUCTS_TO_WAIT = 1e10  # in a step; after a shorter one, a GPU is not asked
BATCH_ELEMENTS = 2**19  # numbers worked on at once, so that they stay in the cache

# Estimates. Past these a quantity comes from parts of the sample.
MOST_SITES_FOR_EXACT_SCALE = 1000  # for the approximate methods: 500,000 pairs
MOST_SITES_FOR_EXACT_NORM = 2000  # a side against itself is cubic in them
MOST_ROWS_FOR_REDUNDANCY = 5000  # it only weighs scores, so two digits are enough
MOST_CANDIDATES_FOR_REDUNDANCY = 1000  # each step compares one column with them all
FEWEST_ROWS_FOR_A_STEP = 2000  # of the conditional strategy; fewer save little time
MOST_CELLS_TO_COMPARE_TOGETHER = 2e5  # of samples; each column alone takes all its rows
MOST_ROWS_PER_BATCH = 2048  # of the joint strategy, whose kernels are dense
MOST_ROWS_PER_ROUND = 20_000  # of the joint strategy: it bounds a round's time
MOST_SITES_FOR_EXACT_NEIGHBORS = 512  # more are split, and each half searched alone
FEWEST_FEATURES_OF_A_VIEW = 32  # that wide data keeps; some views keep a multiple
MOST_PRODUCTS_PER_ROW = 60_000  # of two sides' features; up to here views keep more
MOST_PRODUCTS_FOR_EFFECT = 5e9  # in a Gram matrix; past it the effect size samples rows
FEWEST_EFFECT_ROWS = 1000  # of such a sample: chance then moves it by about 0.001
MOST_COLUMNS_WITH_INTERACTIONS = (
    4  # in the effect size; with 5 they hold 7% of its kernel
)
MOST_LEVELS = 255  # of a screened category, whose table has a row for each
MOST_LEVELS_AS_POINTS = 32  # beside other columns; more are compared as codes or pooled
MOST_LEVELS_AS_FEATURES = 32  # the widest category of Z with more is centred out
MOST_PRODUCTS_OF_RESIDUALS = 256  # of two views; wider ones keep principal components
MOST_PRODUCTS_FOR_EVERY_SPECTRUM = 16  # with more, middling p take two moments
MOST_TESTS_OF_COLUMNS = 20_000  # with more pairs of columns, each has fewer views
MOST_VARIABLES_FOR_ALL_SETS = 12  # in the mutual test; each one doubles the sets
MOST_FEATURES_FOR_TRIPLES = 64  # the same; their terms grow as the cube

# Methods. Both sides give valid p-values, and the result names the side taken.
MOST_COST_OF_EXACT_TEST = 3.5e10  # nanoseconds at worst: 1,000 rows of several columns
MOST_ROWS_ALWAYS_EXACT = 200  # a test on so few is exact however heavy the tails are
MOST_COST_FOR_EXACT_ETIC = 2.2e5  # nanoseconds an order, of one of many candidates
MOST_COST_FOR_EXACT_HSIC = 5e4  # less, since kernel features barely change it
MOST_COST_FOR_EXACT_REFIT = 1e7  # of a pipeline, which would build features each time
MOST_STEPS_FOR_EXACT_TEST = 24  # in a trial; past it some orders would be annealed
MOST_DRIFT_FOR_SINKHORN = 100.0  # with remoter outliers it is sure to stall
MOST_COST_OF_ANNEALING = 2e10  # nanoseconds; a longer solve must be asked for
FEWEST_ROWS_FOR_ASYMPTOTICS = 50  # the fewest at which simulations held the level
NARROWEST_BANDWIDTH_FOR_ASYMPTOTICS = 0.1  # the same for the bandwidth
MOST_ROWS_TO_PREFER_PERMUTING = 199  # a test's exact null is as quick up to here
MOST_TABLES_ALWAYS_ENUMERATED = 256  # as quick as a first round of draws
MOST_ROWS_IN_SMALL_BLOCKS = 15  # on average; screening then reads columns two ways
FEWEST_ROWS_PER_LEVEL = 5  # with fewer, a wide category is screened without a table
FEWEST_ROWS_PER_CELL = 5  # of a numeric Z, for the exact test within its cells
MOST_SHARE_TO_SUBSAMPLE = 0.25  # of the rows; the views' null on more would save little
LEAST_COST_TO_STOP_EARLY = 1e9  # nanoseconds; a quicker null is drawn in full
