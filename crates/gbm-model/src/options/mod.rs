//! Options as a caller gives them ([`Options`]), and as a function reads them after checking ([`CheckedOptions`]).
//! Every option is declared in [`declared`].

mod cell;
mod checked;
pub mod declared;
mod other_libraries;
mod spec;
mod unchecked;

pub use cell::{constant_value, is_constant, value_at};
pub use checked::CheckedOptions;
pub(crate) use other_libraries::our_metric_name;
pub use spec::{Kind, OptionSpec, Specs, find_spec, resembles_option};
pub use unchecked::Options;
