//! The errors that several of the samplers give.

use crate::backend::cells::Tally;
use crate::{Error, ErrorKind, Model};

/// What a refusal suggests in place of exact draws.
pub const OTHER_SAMPLER: &str =
    "Markov chains: `Method::Chains`, or NUTS through the feature `nuts-rs`";

pub fn false_claim(model: &Model, evidence: &str) -> Error {
    let facts = &model.family.facts;
    let message = format!(
        "the claim that the family {} ({}) is log-concave is false: {evidence}. Either it is not, or its \
         formula cancels in the tails and needs a stable form. Correct the declaration, or use {OTHER_SAMPLER}",
        facts.name, facts.link
    );
    Error::new(ErrorKind::NotLogConcave, message)
}

/// Returns an error if any candidate was above the envelope.
pub fn check_tally(model: &Model, tally: &Tally) -> Result<(), Error> {
    if tally.excess > 0.0 {
        let evidence = format!("a candidate lies above the envelope, by {:.2e} in f", tally.excess);
        return Err(false_claim(model, &evidence));
    }
    Ok(())
}

pub fn imprecise(symptom: &str) -> Error {
    let message = format!(
        "double precision cannot resolve this posterior: {symptom}. The causes are huge counts or \
         weights, data far from 0 for their spread, and collinear columns under a very vague prior"
    );
    Error::new(ErrorKind::Imprecise, message)
}

pub fn out_of_memory(draws: usize, needed: &str) -> Error {
    let message =
        format!("{draws} `draws` need {needed}: build the envelope, and draw from it in parts");
    Error::new(ErrorKind::TooLarge, message).about("draws", None)
}
