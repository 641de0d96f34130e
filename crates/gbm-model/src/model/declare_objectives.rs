//! The macro that turns the table in `objective.rs` into `ObjectiveKind`. Adding an objective needs no change here.

/// Declares `ObjectiveKind`, and the methods that look up each column of the table.
///
/// An entry is `Variant { parameter: Type } => name: "name", link: Link, targets: DOMAIN;`. The parameter is optional,
/// and its type must implement [`Parameter`].
macro_rules! objectives {
    ($(
        $(#[$doc:meta])*
        $variant:ident $({ $field:ident: $type:ty })? => name: $name:literal, link: $link:expr, targets: $targets:expr;
    )+) => {
        /// The loss that a model was trained to minimise, with its parameter if it has one.
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum ObjectiveKind {
            $($(#[$doc])* $variant $({ $field: $type })?,)+
            /// A `Loss` that a Rust program implements. The predictions are the raw scores.
            Custom { name: String },
            /// A formula that was given in the option `loss`.
            Formula(Formula),
        }

        impl ObjectiveKind {
            /// The values that the option `objective` accepts.
            pub const NAMES: &[&str] = &[$($name),+];

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant { .. } => $name,)+
                    Self::Custom { name } => name,
                    Self::Formula(_) => "formula",
                }
            }

            /// Returns the objective's parameter as a list of numbers, which is empty if it has no parameter.
            pub fn parameters(&self) -> &[f64] {
                match self {
                    $($(Self::$variant { $field } => Parameter::as_numbers($field),)?)+
                    _ => &[],
                }
            }

            /// Returns the built-in objective with this name and these [parameters](Self::parameters), if there is one.
            pub fn from_name(name: &str, parameters: &[f64]) -> Option<Self> {
                let objective = match name {
                    $($name => Self::$variant $({ $field: Parameter::from_numbers(parameters)? })?,)+
                    _ => return None,
                };
                (objective.parameters().len() == parameters.len()).then_some(objective)
            }

            #[inline]
            fn link_kind(&self) -> Link {
                match self {
                    $(Self::$variant { .. } => $link,)+
                    Self::Custom { .. } => Link::RawScore,
                    Self::Formula(formula) => formula.link.into(),
                }
            }

            /// Returns the targets that the objective accepts, or `None` if it accepts every finite number.
            pub fn target_domain(&self) -> Option<TargetDomain> {
                match self {
                    $(Self::$variant { .. } => $targets,)+
                    Self::Custom { .. } | Self::Formula(_) => None,
                }
            }
        }
    };
}
pub(super) use objectives;

/// The type of an objective's parameter. A parameter is stored as a list of numbers.
pub(super) trait Parameter: Sized {
    fn as_numbers(&self) -> &[f64];
    fn from_numbers(numbers: &[f64]) -> Option<Self>;
}

impl Parameter for f64 {
    fn as_numbers(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    fn from_numbers(numbers: &[f64]) -> Option<Self> {
        numbers.first().copied()
    }
}

impl Parameter for Vec<f64> {
    fn as_numbers(&self) -> &[f64] {
        self
    }

    fn from_numbers(numbers: &[f64]) -> Option<Self> {
        Some(numbers.into())
    }
}
