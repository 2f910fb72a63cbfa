//! What a compiled declaration offers to the runtime.

mod code;
mod constants;
mod definition;
mod generator;
mod info;
mod joint;
mod likelihood;
mod link;
mod passes;
mod prior_rows;

pub use code::Code;
pub use constants::{ModelConstants, RowSummary};
pub use definition::{
    Definition, Facts, Family, HiddenShard, JointForm, Outcome, Params, Response, Variable,
};
pub use generator::{Generator, generate};
pub use info::FamilyInfo;
pub use joint::{JointCode, JointLikelihood, JointPanel, Memo, Place, pair};
pub use likelihood::{Likelihood, Round, Row};
pub use link::ParameterLink;
pub use passes::{FactorTable, Factors, Panel, PanelRun};
pub use prior_rows::{JOINT_PRIOR_ROW_CODE, PRIOR_ROW_CODE, PRIOR_ROW_WIDTH, PriorRow};
