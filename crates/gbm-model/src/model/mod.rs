//! The contents of a trained model: its features, trees and training summary. Nothing here trains or predicts.

mod baseline_hazard;
mod data;
mod declare_objectives;
pub mod describe;
mod distribution;
mod encoding;
mod feature;
mod importance;
mod interval_shape;
mod inverse_link;
mod label_type;
mod objective;
mod summary;
mod tree;
pub mod validate;

pub use baseline_hazard::{BaselineHazard, HazardStep};
pub use data::{Calibration, Forest, GatedBlend, ModelData, Regions, TreePrefix};
pub use distribution::{Buckets, Distribution};
pub use encoding::{Encoding, EncodingRule, Operator};
pub use feature::Feature;
pub use importance::{Importance, ReportedFeature};
pub use interval_shape::IntervalShape;
pub use inverse_link::inverse_log_link;
pub use label_type::LabelType;
pub use objective::{ObjectiveKind, TargetDomain};
pub use summary::{HoldoutSummary, RoundLosses, TrainingSummary};
pub use tree::{Child, Decision, Leaf, Node, Split, Tree};
