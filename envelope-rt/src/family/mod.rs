//! What a compiled declaration offers to the runtime.

mod code;
mod constants;
mod definition;
mod info;
mod likelihood;
mod passes;
mod prior_rows;

pub use code::Code;
pub use constants::{ModelConstants, RowSummary};
pub use definition::{Definition, Facts, Family, HiddenShard, Params, Variable};
pub use info::FamilyInfo;
pub use likelihood::{Likelihood, Round, Row};
pub use passes::{FactorTable, Factors, Panel, PanelRun};
pub use prior_rows::{PRIOR_ROW_CODE, PRIOR_ROW_WIDTH, PriorRow};
