"""UCMFH as the paper writes it, for the tests and the benchmark to compare against."""

import numpy as np


def update_latent(views, bases, embeddings, alphas, mu, gamma):
    """Eq. 11."""
    identity = np.eye(len(bases[0]))
    terms = list(zip(alphas, views, bases, embeddings, strict=True))
    pull = sum(alpha * (X @ (U.T + mu * W)) for alpha, X, U, W in terms)
    return pull @ np.linalg.inv(sum(alpha * (U @ U.T + (mu + gamma) * identity) for alpha, _, U, _ in terms))


def update_factors(views, grams, V, mu, gamma):
    """Eqs. 13 and 15, given each view's X'X."""
    bases = [np.linalg.solve(V.T @ V + gamma * np.eye(V.shape[1]), V.T @ X) for X in views]
    embeddings = [
        mu * np.linalg.solve(mu * gram + gamma * np.eye(len(gram)), X.T @ V)
        for X, gram in zip(views, grams, strict=True)
    ]
    return bases, embeddings


def objective(views, bases, embeddings, V, alphas, mu, gamma):
    """Eq. 9."""
    return sum(
        alpha
        * (
            np.sum((X - V @ U) ** 2)
            + mu * np.sum((V - X @ W) ** 2)
            + gamma * (np.sum(U**2) + np.sum(W**2) + np.sum(V**2))
        )
        for alpha, X, U, W in zip(alphas, views, bases, embeddings, strict=True)
    )
