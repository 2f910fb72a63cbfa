//! A response such as `Surv(time, event)`, which also fills the family's column for censoring.

use super::frame::Frame;
use crate::error::Result;
use crate::formula::arithmetic::Variables;
use crate::formula::{Expression, Node, formula_error};
use crate::message::{Message, Setting};
use crate::words::escaped;
use crate::{Remark, Specification};
use envelope_rt::{FamilyInfo, Ranks};

/// A family's column that is 1 if a time is observed, and 0 if it is right-censored.
pub const EVENT: &str = "event";
/// A family's column that is 1 if the response is left-censored.
pub const CENSORED: &str = "censored";

#[derive(Clone)]
pub struct Survival {
    pub time: Expression,
    pub event: Expression,
    /// The family's column that this fills.
    pub column: &'static str,
}

impl Survival {
    /// Returns `None` for any other response.
    pub fn of(specification: &Specification, family: &FamilyInfo) -> Result<Option<Survival>> {
        let response = &specification.formula.response;
        let Some(("Surv", _)) = response.call() else { return Ok(None) };
        let mistake = |problem: Message| Err(formula_error(response.place, problem));
        let Ok([Some(time), event, kind]) = response.matched(["time", "event", "type"], 2) else {
            return mistake(
                "Surv() takes a time and an event; intervals and late entry are not supported"
                    .into(),
            );
        };
        let (column, remedy) = match kind.map(|kind| kind.node) {
            None => (EVENT, Setting::Survival),
            Some(Node::Text(kind)) if kind == "right" => (EVENT, Setting::Survival),
            Some(Node::Text(kind)) if kind == "left" => (CENSORED, Setting::Family("tobit")),
            _ => return mistake("the `type` of Surv() is \"right\" or \"left\"".into()),
        };
        if family.columns().all(|name| name != column) {
            let problem =
                format!("the family {} does not take such censored times: use ", family.name());
            return mistake(Message::from(problem) + remedy);
        }
        if specification.source_of(column) != column {
            let setting = Setting::Column { name: column, example: None };
            return mistake(
                Message::from("Surv() says which rows are censored, so drop ") + setting,
            );
        }
        let event = event.unwrap_or(Expression { node: Node::Number(1.0), place: response.place });
        Ok(Some(Survival { time, event, column }))
    }

    /// Returns the family's column. As in R, the codes 1 and 2 mean what 0 and 1 do, if any row has a 2.
    pub fn indicators(&self, frame: &Frame, remarks: &mut Vec<Remark>) -> Result<Vec<f64>> {
        let codes = frame.scope().numbers(&self.event)?;
        let all = frame.in_every_row(&self.event)?;
        let occurs = |code: f64| frame.table.ranks.any(all.contains(&code));
        let shift = f64::from(occurs(2.0) && !occurs(0.0));
        let name = escaped(&self.event.to_string());
        if let Some(row) = codes.iter().position(|code| ![0.0, 1.0].contains(&(code - shift))) {
            let problem = format!(
                "{name} is {}, but Surv() takes 0 and 1, or else 1 and 2: for other codes write a comparison, such as `{name} == 2`",
                codes[row]
            );
            return Err(frame.scope().error_at(row, &self.event, problem));
        }
        if shift == 1.0 {
            remarks.push(Remark::note(format!("{name} counts 2 as an event, and 1 as censored.")));
        }
        Ok(codes
            .into_iter()
            .map(|code| f64::from((code - shift == 1.0) == (self.column == EVENT)))
            .collect())
    }
}

/// Warns if this column of a family says that no response was observed.
pub fn if_all_censored(column: &str, values: &[f64], ranks: &Ranks) -> Option<Remark> {
    let (_, mark) =
        [(EVENT, 0.0), (CENSORED, 1.0)].into_iter().find(|(name, _)| *name == column)?;
    ranks.all(values.iter().all(|&value| value == mark)).then(|| {
        Remark::warning("every row is censored, so the data give only a bound, and the rest comes from the prior")
    })
}
