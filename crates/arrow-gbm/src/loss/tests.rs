//! The derivatives against finite differences, and the starting scores against their neighbours.
