//! Iterated-learning chains that draw out a prior.
