//! Entry points for the adapters of this workspace. They are not public interface, and any release may change them.

pub mod direct;
pub mod drift;
pub mod feature_rules;
pub mod large;
