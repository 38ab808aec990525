"""The strategies' formulas, written plainly and sharing no code with casestore."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

ACTIVATIONS = {
    "identity": lambda x: x,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.where(x > 0, x, 0),
    "tanh": np.tanh,
}


def standardised(rows, cases):
    """S(rows), with the means and deviations of `cases`."""
    return StandardScaler().fit(np.asarray(cases, float)).transform(np.asarray(rows, float))


def hidden_layers(network, rows):
    layers = [np.asarray(rows, float)]
    for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
        layers.append(ACTIVATIONS[network.activation](layers[-1] @ weights + bias))
    return layers[1:]


def activation_vectors(
    network, rows, cases, layer="last_hidden", output_weighting="mean_abs", prediction=None
):
    """The vectors of HiddenActivations. `rows` and `cases` are the network's own input."""
    pairs = zip(hidden_layers(network, rows), hidden_layers(network, cases), strict=True)
    blocks = [standardised(*pair) for pair in pairs]
    if not isinstance(layer, str):
        return blocks[layer]
    outgoing = np.abs(network.coefs_[-1])
    if output_weighting == "none":
        importance = np.ones(len(outgoing))
    elif output_weighting == "predicted_class" and outgoing.shape[1] > 1:
        importance = outgoing[:, list(network.classes_).index(prediction)]
    else:
        importance = outgoing.mean(axis=1)
    blocks[-1] = blocks[-1] * np.sqrt(importance / importance.mean())
    if layer == "last_hidden":
        return blocks[-1]
    return np.hstack([np.sqrt((j + 1) / len(blocks)) * block for j, block in enumerate(blocks)])


def blend_vectors(features, activations, share):
    return np.hstack([np.sqrt(share) * features, np.sqrt(1 - share) * activations])


def distances(queries, cases, metric="euclidean"):
    """Queries by cases."""
    return cdist(queries, cases, {"manhattan": "cityblock"}.get(metric, metric))


def leaf_distances(query_leaves, case_leaves):
    """Queries by cases: the share of trees in which the two part."""
    return (query_leaves[:, None, :] != case_leaves[None, :, :]).mean(axis=2)


def nearest(row_of_distances, k):
    """The positions of the k nearest cases, the lowest position first among ties."""
    return np.argsort(row_of_distances, kind="stable")[:k]


def nearest_in_leaf(row_of_distances, query_leaf, case_leaves, k, overflow="truncate"):
    """The positions that TreeLeaf returns, in order."""
    order = nearest(row_of_distances, len(row_of_distances))
    inside = np.ravel(case_leaves)[order] == query_leaf
    padding = order[~inside] if overflow == "nearest" else order[:0]
    return np.concatenate([order[inside], padding])[:k]


def correspondence(neighbor_distances, labels, prediction):
    weights = 1 / (1 + np.asarray(neighbor_distances)) ** 3
    return weights[np.asarray(labels) == prediction].sum() / weights.sum() if len(weights) else 0.0


def model_leaves(model, rows):
    """Rows by trees, from the public interface of a bare model."""
    library = type(model).__module__.partition(".")[0]
    if library == "lightgbm":
        leaves = model.predict(rows, pred_leaf=True)
    elif library == "xgboost" and not hasattr(model, "apply"):
        import xgboost

        leaves = model.predict(xgboost.DMatrix(rows, enable_categorical=True), pred_leaf=True)
    else:
        leaves = model.apply(rows)
    return np.asarray(leaves, dtype=int).reshape(rows.shape[0], -1)
