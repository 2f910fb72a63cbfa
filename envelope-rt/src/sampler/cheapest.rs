//! Chooses between the grid and the row-wise envelope, by counts of evaluations.

use super::grid::GridMethod;
use super::method::{DrawRequest, Offer, SamplingMethod};
use super::rowwise::{RowwiseMethod, SET_UP};
use crate::Error;

pub struct Cheapest;

impl SamplingMethod for Cheapest {
    /// Planning takes work too, so a method is planned only while it may still be the cheaper. The grid costs at
    /// least about what it would for a normal posterior.
    fn offer(&self, request: &DrawRequest, ceiling: f64) -> Result<Offer, Error> {
        if request.model.is_split() {
            return RowwiseMethod.offer(request, ceiling);
        }
        let grid = GridMethod { tangents: None };
        let ideal = GridMethod::in_theory(request)?;
        let in_theory = ideal.evaluations();
        // A caller who has fixed no method may count on a number of tangents for each axis.
        let offer_rows = |ceiling: f64| {
            let offer = RowwiseMethod.offer(request, ceiling)?;
            Ok::<_, Error>(Offer {
                cost: offer.cost.with_tangents(ideal.tangents().to_vec()),
                ..offer
            })
        };
        let mut by_rows = None;
        if in_theory > SET_UP {
            let offer = offer_rows(in_theory.min(ceiling))?;
            if offer.start.is_some() && offer.effort <= in_theory {
                return Ok(offer);
            }
            by_rows = Some(offer);
        }
        let feasible = by_rows.as_ref().filter(|offer| offer.start.is_some());
        let by_cells =
            grid.offer(request, feasible.map_or(ceiling, |offer| offer.effort.min(ceiling)))?;
        // A grid that has turned out dearer than in theory gives the row-wise envelope another chance.
        let deserves_plan = match &by_rows {
            Some(offer) => {
                offer.start.is_none() && in_theory < ceiling && offer.effort < by_cells.effort
            }
            None => by_cells.effort > 4.0 * SET_UP,
        };
        if deserves_plan {
            by_rows = Some(offer_rows(by_cells.effort.min(ceiling))?);
        }
        Ok(by_rows.into_iter().fold(by_cells, Offer::or))
    }
}
