//! The trait through which a Rust program trains with a loss of its own.

/// A differentiable loss of one row's target and raw score. See `train_with_loss`.
///
/// Training calls these methods from many threads. Models are reproducible as long as the methods are deterministic.
pub trait Loss: Sync {
    /// Returns the name that the model records as its objective.
    fn name(&self) -> &str;

    /// Returns `(loss, gradient, hessian)`: the loss, and its first and second derivatives with respect to the score.
    ///
    /// If the hessian is zero or unknown, return 1 to get plain gradient descent. A negative hessian counts as zero.
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64);

    /// Returns whether a finite target is in the loss's domain. Training fails on a target that is not.
    fn accepts(&self, _target: f64) -> bool {
        true
    }
}
