//! The interface that every kind of member has.

use gbm_base::Result;
use gbm_base::numeric::tasks;
use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;
use crate::kernel::{Kernel, KernelTrial};
use crate::linear::{Linear, LinearTrial};
use crate::network::{NetworkTrial, Networks};
use crate::problem::Problem;

/// About the most memory that fitting takes on each thread, apart from copies of the rows.
pub const WORKING_BYTES: usize = 48 << 20;

/// A fitted member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Member {
    Linear(Linear),
    Kernel(Kernel),
    Networks(Networks),
}

impl Member {
    /// Returns each row's score for each output. A row's scores do not depend on the other rows.
    pub(crate) fn predict(&self, inputs: &Matrix) -> Matrix {
        match self {
            Self::Linear(linear) => linear.predict(inputs),
            Self::Kernel(kernel) => kernel.predict(inputs),
            Self::Networks(networks) => networks.predict(inputs),
        }
    }

    /// Returns whether [`Self::predict`] can take this many inputs, and then gives this many outputs.
    pub(crate) fn is_valid(&self, n_inputs: usize, n_outputs: usize) -> bool {
        match self {
            Self::Linear(linear) => linear.is_valid(n_inputs, n_outputs),
            Self::Kernel(kernel) => kernel.is_valid(n_inputs, n_outputs),
            Self::Networks(networks) => networks.is_valid(n_inputs, n_outputs),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Linear(_) => "linear",
            Self::Kernel(_) => "kernel",
            Self::Networks(_) => "networks",
        }
    }

    /// Returns the number of training rows whose inputs the member holds.
    pub fn stored_rows(&self) -> usize {
        if let Self::Kernel(kernel) = self { kernel.stored_rows() } else { 0 }
    }
}

/// One kind of member that has been tried on the folds, which chose its settings.
pub struct Trial {
    /// The member that was fitted to each fold's training rows.
    pub members: Vec<Member>,
    settings: Settings,
}

enum Settings {
    Linear(LinearTrial),
    Kernel(KernelTrial),
    Networks(NetworkTrial),
}

impl Trial {
    /// Returns the member for all the problem's rows, or `None` if it cannot be fitted to them.
    pub fn refit(&self, problem: &Problem) -> Result<Option<Member>> {
        let member = match &self.settings {
            Settings::Linear(trial) => trial.refit(problem).map(Member::Linear),
            Settings::Kernel(trial) => trial.refit(problem)?.map(Member::Kernel),
            Settings::Networks(trial) => Some(Member::Networks(trial.refit(problem)?)),
        };
        Ok(member.filter(|member| member.is_valid(problem.inputs.n_columns, problem.n_outputs())))
    }
}

/// Tries each kind of member, or only the linear one, on the problem's folds. It leaves out any kind whose arithmetic
/// breaks down.
pub fn try_members(problem: &Problem, is_only_linear: bool) -> Result<Vec<Trial>> {
    fn to_trial<M, S>(
        result: Option<(Vec<M>, S)>,
        to_member: fn(M) -> Member,
        to_settings: fn(S) -> Settings,
    ) -> Option<Trial> {
        let (members, settings) = result?;
        Some(Trial { members: members.into_iter().map(to_member).collect(), settings: to_settings(settings) })
    }
    type TryKind = fn(&Problem) -> Result<Option<Trial>>;
    let kinds: [TryKind; 3] = [
        |problem| Ok(to_trial(Some(NetworkTrial::run(problem)?), Member::Networks, Settings::Networks)),
        |problem| Ok(to_trial(KernelTrial::run(problem)?, Member::Kernel, Settings::Kernel)),
        |problem| Ok(to_trial(LinearTrial::run(problem)?, Member::Linear, Settings::Linear)),
    ];
    let kinds = if is_only_linear { &kinds[2..] } else { &kinds };
    let trials = tasks::map(kinds, usize::MAX, |run| run(problem)).into_iter().collect::<Result<Vec<_>>>()?;
    let is_valid = |member: &Member| member.is_valid(problem.inputs.n_columns, problem.n_outputs());
    Ok(trials.into_iter().flatten().filter(|trial| trial.members.iter().all(is_valid)).collect())
}
