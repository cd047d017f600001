"""B search trees of N nodes over A actions, and the compiled steps that grow them.

Node 0 is the root, and simulation `i` adds node `i`. A value is from the view of whoever moves at its node, so a
negative discount makes a two-player game. Untried actions differ only in their prior, so a node keeps just the best of
them beside a list of its children: choosing costs nothing more for thousands of actions.

Where there is chance, an action is sampled anew as it is tried more often (progressive widening, Couëtoux et al., LION
2011). The node of its first outcome stands in the list of children, and holds `q` and `tries` for all its twins.
"""

import math

import numpy as np
from numba import njit

NONE = -1
NODE = np.dtype(
    [
        ("parent", "i4"),
        ("action", "i4"),  # that led here
        ("prior", "f4"),  # of that action
        ("reward", "f4"),  # for it
        ("discount", "f8"),  # of `value`, for whoever moved
        ("q", "f4"),  # the reward plus the discounted `value`, over all outcomes
        ("tries", "i4"),  # the visits of all outcomes
        ("first", "i4"),  # the action's first outcome
        ("twin", "i4"),  # its next one
        ("estimate", "f4"),  # the model's own value
        ("value", "f4"),  # the mean over all visits
        ("visits", "i4"),
        ("child", "i4"),  # the newest
        ("sibling", "i4"),
        ("untried", "i4"),  # the action to try next, if any is left
    ]
)
_TRIED = -1.0  # in place of a prior; illegal actions have it from the start
_TINY = 1e-30
VISIT_OFFSET = 50  # Gumbel's c_visit
_PUCT_BASE = 19_652


@njit(cache=True, inline="always")
def _best_untried(ranks: np.ndarray) -> int:
    best, highest = NONE, _TRIED
    for action in range(len(ranks)):
        if ranks[action] > highest:
            best, highest = action, ranks[action]
    return best


@njit(cache=True)
def plant(nodes: np.ndarray, ranks: np.ndarray, values: np.ndarray) -> None:
    """Start trees [B, N] from their roots' values [B]. Untried actions are taken in the order of `ranks` [N, B, A]."""
    for row in range(len(nodes)):
        root = nodes[row, 0]
        root.parent, root.child, root.visits, root.untried = NONE, NONE, 1, _best_untried(ranks[0, row])
        root.estimate = root.value = values[row]


@njit(cache=True, inline="always")
def _spread_of_children(tree: np.ndarray, index: int) -> tuple[float, float, float, int]:
    """What untried actions are taken to be worth, the lowest and highest worth of any, and the most visits of any."""
    node, low, high, most, mass, weighted = tree[index], np.inf, -np.inf, 0, 0.0, 0.0
    at = node.child
    while at != NONE:
        child = tree[at]
        low, high, most = min(low, child.q), max(high, child.q), max(most, child.tries)
        mass, weighted, at = mass + child.prior, weighted + child.prior * child.q, child.sibling
    mixed = (node.estimate + (node.visits - 1) * weighted / max(mass, _TINY)) / node.visits
    if node.untried != NONE:
        low, high = min(low, mixed), max(high, mixed)
    return mixed, low, high, most


@njit(cache=True, inline="always")
def _gumbel_root_choice(tree: np.ndarray, noise: np.ndarray, due: int, value_scale: float, min_spread: float) -> int:
    """The best child among those with `due` visits, which are the ones that Sequential Halving still holds."""
    _, low, high, most = _spread_of_children(tree, 0)
    scale, best, highest = (VISIT_OFFSET + most) * value_scale / max(high - low, min_spread), NONE, -np.inf
    at = tree[0].child
    while at != NONE:
        child = tree[at]
        if child.tries == due and (best == NONE or noise[child.action] + scale * child.q > highest):
            best, highest = at, noise[child.action] + scale * child.q
        at = child.sibling
    return best


@njit(cache=True, inline="always")
def _gumbel_choice(
    tree: np.ndarray, index: int, untried_prior: float, value_scale: float, min_spread: float, weights: np.ndarray
) -> int:
    """The child whose visits lag furthest behind the improved policy, or NONE for the untried action."""
    node = tree[index]
    mixed, low, high, most = _spread_of_children(tree, index)
    scale, mass, total = (VISIT_OFFSET + most) * value_scale / max(high - low, min_spread), 0.0, _TINY
    at = node.child
    while at != NONE:
        weights[at] = tree[at].prior * math.exp(scale * (tree[at].q - high))
        mass, total, at = mass + tree[at].prior, total + weights[at], tree[at].sibling
    best, highest = NONE, -np.inf
    if node.untried != NONE:
        gain = math.exp(scale * (mixed - high))
        total += max(1 - mass, untried_prior) * gain
        highest = untried_prior * gain / total
    at = node.child
    while at != NONE:
        lag = weights[at] / total - tree[at].tries / node.visits
        if lag > highest:
            best, highest = at, lag
        at = tree[at].sibling
    return best


@njit(cache=True, inline="always")
def _puct_choice(tree: np.ndarray, index: int, untried_prior: float, low: float, spread: float, c_puct: float) -> int:
    """The child with the highest bound, or NONE for the untried action, which is taken to be worth the node's mean."""
    node = tree[index]
    curiosity = math.sqrt(node.visits) * (c_puct + math.log((node.visits + _PUCT_BASE + 1) / _PUCT_BASE))
    best, highest = NONE, -np.inf
    if node.untried != NONE:
        highest = min(max((node.value - low) / spread, 0), 1) + curiosity * untried_prior
    at = node.child
    while at != NONE:
        child = tree[at]
        bound = (child.q - low) / spread + curiosity * child.prior / (1 + child.tries)
        if bound > highest:
            best, highest = at, bound
        at = child.sibling
    return best


@njit(cache=True, inline="always")
def _sprout(
    tree: np.ndarray, parent: int, new: int, prior: float, ranks: np.ndarray, row: int, leaves: np.ndarray
) -> None:
    node, leaf = tree[parent], tree[new]
    leaf.parent, leaf.action, leaf.prior, leaf.sibling = parent, node.untried, max(prior, _TINY), node.child
    leaf.first = new
    leaf.twin = NONE
    ranks[parent, row, leaf.action] = _TRIED
    node.child, node.untried = new, _best_untried(ranks[parent, row])
    leaves[0, row], leaves[1, row] = parent * ranks.shape[1] + row, leaf.action


@njit(cache=True, inline="always")
def _next_outcome(tree: np.ndarray, first: int) -> int:
    """The action's least visited outcome. NONE if it is due another: it has as many as the root of its tries."""
    count = 0
    least = at = first
    while at != NONE:
        count += 1
        if tree[at].visits < tree[least].visits:
            least = at
        at = tree[at].twin
    return NONE if count * count < tree[first].tries else least


@njit(cache=True, inline="always")
def _sample_again(tree: np.ndarray, first: int, new: int, n_rows: int, row: int, leaves: np.ndarray) -> None:
    leaf = tree[new]
    leaf.parent = tree[first].parent
    leaf.first = first
    leaf.twin = tree[first].twin
    tree[first].twin = new
    leaves[0, row] = leaf.parent * n_rows + row
    leaves[1, row] = tree[first].action


@njit(cache=True)
def descend_gumbel(
    nodes: np.ndarray,
    ranks: np.ndarray,
    new: int,
    leaves: np.ndarray,
    has_chance: bool,
    root_priors: np.ndarray,
    noise: np.ndarray,
    due: np.ndarray,
    value_scale: float,
    min_spread: float,
) -> None:
    """Add node `new` to each tree. `leaves` [2, B] gets its parent, as an index into a flat [N * B], and its action.

    :param noise: [B, A] the root's logits plus their Gumbel noise
    :param due: [B, N - 1] how many visits the root's child must have had, in each simulation
    """
    weights = np.empty(nodes.shape[1])
    for row in range(len(nodes)):
        tree, index = nodes[row], 0
        if due[row, new - 1] == 0:
            _sprout(tree, 0, new, root_priors[row, tree[0].untried], ranks, row, leaves)
            continue
        choice = _gumbel_root_choice(tree, noise[row], due[row, new - 1], value_scale, min_spread)
        while choice != NONE:
            index = _next_outcome(tree, choice) if has_chance else choice
            if index == NONE:
                break
            choice = NONE
            prior = ranks[index, row, tree[index].untried]
            if tree[index].child != NONE:
                choice = _gumbel_choice(tree, index, prior, value_scale, min_spread, weights)
        if index == NONE:
            _sample_again(tree, choice, new, len(nodes), row, leaves)
        else:
            _sprout(tree, index, new, prior, ranks, row, leaves)


@njit(cache=True)
def descend_puct(
    nodes: np.ndarray,
    ranks: np.ndarray,
    new: int,
    leaves: np.ndarray,
    has_chance: bool,
    bounds: np.ndarray,
    c_puct: float,
    min_spread: float,
) -> None:
    """As `descend_gumbel`. `bounds` [B, 2] are the lowest and highest q that each tree has seen."""
    for row in range(len(nodes)):
        tree, choice, low = nodes[row], 0, bounds[row, 0]
        spread = max(bounds[row, 1] - low, min_spread)
        while choice != NONE:
            index = _next_outcome(tree, choice) if has_chance and choice else choice
            if index == NONE:
                break
            choice = NONE
            prior = ranks[index, row, tree[index].untried]
            if tree[index].child != NONE:
                choice = _puct_choice(tree, index, prior, low, spread, c_puct)
        if index == NONE:
            _sample_again(tree, choice, new, len(nodes), row, leaves)
        else:
            _sprout(tree, index, new, prior, ranks, row, leaves)


@njit(cache=True)
def back_up(
    nodes: np.ndarray,
    ranks: np.ndarray,
    new: int,
    rewards: np.ndarray,
    values: np.ndarray,
    discounts: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Take the rewards, values and discounts [B] of node `new`, whose priors are in `ranks`, up to the root."""
    for row in range(len(nodes)):
        tree, at, returned = nodes[row], new, float(values[row])
        leaf = tree[new]
        leaf.reward, leaf.estimate, leaf.value, leaf.visits = rewards[row], returned, 0, 0
        leaf.discount = discounts[row]
        leaf.tries = 0
        leaf.child, leaf.untried = NONE, max(_best_untried(ranks[new, row]), 0)  # even if the priors are NaN
        while at != NONE:
            node = tree[at]
            node.visits += 1
            node.value += (returned - node.value) / node.visits
            if at:
                returned = node.reward + node.discount * returned
                first = tree[node.first]
                first.tries += 1
                if first.twin == NONE:
                    first.q = node.reward + node.discount * node.value
                else:
                    first.q += (returned - first.q) / first.tries
                bounds[row, 0], bounds[row, 1] = min(bounds[row, 0], first.q), max(bounds[row, 1], first.q)
            at = node.parent


@njit(cache=True)
def root_statistics(nodes: np.ndarray, n_actions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each action's visits [B, A] and q [B, A], completed for the untried ones, and the spread of those [B]."""
    visits, q = np.zeros((len(nodes), n_actions), np.float32), np.empty((len(nodes), n_actions), np.float32)
    spreads = np.empty(len(nodes), np.float32)
    for row in range(len(nodes)):
        tree = nodes[row]
        mixed, low, high, _ = _spread_of_children(tree, 0)
        q[row], spreads[row], at = mixed, high - low, tree[0].child
        while at != NONE:
            visits[row, tree[at].action], q[row, tree[at].action], at = tree[at].tries, tree[at].q, tree[at].sibling
    return visits, q, spreads
