//! Reads the prior of one coefficient, such as `age ~ laplace(0, 0.5)` or `dose >= 0`.

use crate::error::{Error, Result};
use crate::words::{composed, quoted, suggestion};
use envelope_rt::Density;

/// This name stands for every slope of the first formula that has no statement of its own.
const ALL_OTHERS: &str = ".";
/// The bounds of a coefficient that has none.
pub const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
const DENSITIES: [(&str, &str); 4] = [
    ("normal", "mean, sd"),
    ("student_t", "nu, location, scale"),
    ("laplace", "location, scale"),
    ("uniform", "lower, upper"),
];

/// What the user has said of one coefficient's prior.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnPrior {
    /// The density, unless only bounds were given.
    pub density: Option<Density>,
    /// The lowest and the highest value. Either may be infinite.
    pub bounds: [f64; 2],
}

#[derive(Clone, Debug)]
pub struct Statement {
    name: String,
    prior: OwnPrior,
}

impl Statement {
    pub fn is_normal(&self) -> bool {
        self.prior.bounds == UNBOUNDED && self.prior.density.is_none_or(|own| own.is_normal())
    }

    /// A coefficient's name may hold any sign, so the statement is split at its last one.
    pub fn parse(text: &str) -> Result<Self> {
        let mistake =
            |problem: String| Error::usage(format!("in the prior {}, {problem}", quoted(text)));
        let forms = "write it as `x ~ normal(0, 1)`, or as a bound such as `x >= 0`";
        let plain = text.replace('≥', ">=").replace('≤', "<=");
        let Some(place) = plain.rfind(['~', '>', '<']) else {
            return Err(mistake(format!("there is no `~`: {forms}")));
        };
        let (name, rest) = plain.split_at(place);
        if name.split_once(['<', '>']).is_some_and(|(start, _)| number(start).is_ok()) {
            return Err(mistake(
                "each bound needs a statement of its own, as in `x >= 0` and `x <= 1`".to_owned(),
            ));
        }
        let bound = || number(rest[1..].trim_start_matches('='));
        let prior = match &rest[..1] {
            "~" => density(rest[1..].trim()),
            ">" => bound().map(|lower| OwnPrior { density: None, bounds: [lower, f64::INFINITY] }),
            _ => {
                bound().map(|upper| OwnPrior { density: None, bounds: [f64::NEG_INFINITY, upper] })
            }
        };
        if name.trim().is_empty() {
            return Err(mistake(format!("no coefficient is named: {forms}")));
        }
        Ok(Statement { name: composed(name.trim()).into_owned(), prior: prior.map_err(mistake)? })
    }
}

fn number(text: &str) -> Result<f64, String> {
    let parsed = text.trim().replace('−', "-").parse().ok().filter(|number: &f64| !number.is_nan());
    parsed.ok_or_else(|| format!("{} is not a number", quoted(text.trim())))
}

fn density(call: &str) -> Result<OwnPrior, String> {
    let (name, arguments) =
        call.split_once('(').ok_or("a density such as `normal(0, 1)` must follow the `~`")?;
    let arguments = arguments.strip_suffix(')').ok_or("the density must end in `)`")?;
    let name = name.trim().to_lowercase();
    let Some((_, expected)) = DENSITIES.iter().find(|(known, _)| *known == name) else {
        let advice = suggestion(&name, &DENSITIES.map(|(known, _)| known));
        return Err(format!("there is no density {}: {advice}", quoted(&name)));
    };
    let takes = format!(
        "{name} takes the numbers ({expected}), and then perhaps `lower = ..` and `upper = ..`"
    );
    let mut numbers = Vec::new();
    let mut bounds = UNBOUNDED;
    for argument in arguments.split(',') {
        match argument.split_once('=').map(|(key, value)| (key.trim(), value)) {
            None => numbers.push(number(argument)?),
            Some(("lower", value)) if bounds[0] == UNBOUNDED[0] => bounds[0] = number(value)?,
            Some(("upper", value)) if bounds[1] == UNBOUNDED[1] => bounds[1] = number(value)?,
            Some(_) => return Err(takes),
        }
    }
    let density = match (name.as_str(), &numbers[..]) {
        ("normal", &[mean, sd]) => Density::normal(mean, sd),
        ("student_t", &[nu, location, scale]) => Density::student_t(nu, location, scale),
        ("laplace", &[location, scale]) => Density::laplace(location, scale),
        ("uniform", &[lower, upper]) => Density::uniform(lower, upper),
        _ => return Err(takes),
    };
    Ok(OwnPrior { density: Some(density.map_err(|error| error.to_string())?), bounds })
}

/// For each coefficient, what the statements say of it.
pub fn resolve(
    statements: &[Statement],
    names: &[String],
    is_slope: impl Fn(usize) -> bool,
) -> Result<Vec<Option<OwnPrior>>> {
    // The last entry belongs to all others.
    let mut priors: Vec<Option<OwnPrior>> = vec![None; names.len() + 1];
    for Statement { name, prior } in statements {
        let index = if name == ALL_OTHERS { names.len() } else { find(name, names)? };
        let known = priors[index].unwrap_or(OwnPrior { density: None, bounds: UNBOUNDED });
        let is_repeated =
            |side: usize| known.bounds[side].is_finite() && prior.bounds[side].is_finite();
        if (known.density.is_some() && prior.density.is_some()) || is_repeated(0) || is_repeated(1)
        {
            return Err(Error::usage(format!("the prior of {} is given twice", quoted(name))));
        }
        let bounds = [known.bounds[0].max(prior.bounds[0]), known.bounds[1].min(prior.bounds[1])];
        priors[index] = Some(OwnPrior { density: known.density.or(prior.density), bounds });
    }
    if let Some(others) = priors.pop().flatten() {
        for (_, prior) in priors.iter_mut().enumerate().filter(|(k, _)| is_slope(*k)) {
            let own = prior.get_or_insert(others);
            // A density of a coefficient's own replaces the common one, but common bounds without one hold for all.
            if own.density.is_none() || others.density.is_none() {
                own.bounds =
                    [own.bounds[0].max(others.bounds[0]), own.bounds[1].min(others.bounds[1])];
            }
            own.density = own.density.or(others.density);
        }
    }
    Ok(priors)
}

/// A name is found as the table prints it, or else without its spaces and back quotes.
fn find(name: &str, names: &[String]) -> Result<usize> {
    let bare = |name: &str| name.replace([' ', '`'], "");
    let similar: Vec<usize> = (0..names.len()).filter(|&k| bare(&names[k]) == bare(name)).collect();
    let exact = names.iter().position(|known| known == name);
    exact.or(if let [only] = similar[..] { Some(only) } else { None }).ok_or_else(|| {
        let all: Vec<_> = names.iter().map(|known| quoted(known)).collect();
        Error::usage(format!(
            "a prior names {}, which is no coefficient. They are {}",
            quoted(name),
            all.join(", ")
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(texts: &[&str]) -> Result<Vec<Option<OwnPrior>>> {
        let statements: Vec<_> =
            texts.iter().map(|text| Statement::parse(text)).collect::<Result<_>>()?;
        resolve(&statements, &["(Intercept)", "I(x > 1)TRUE", "`a b`"].map(String::from), |k| k > 0)
    }

    #[test]
    fn statements_are_read_as_people_type_them() {
        let laplace = Density::laplace(-1.0, 0.5).ok();
        let expected = [
            None,
            Some(OwnPrior { density: laplace, bounds: [0.0, 2.0] }),
            Some(OwnPrior { density: laplace, bounds: UNBOUNDED }),
        ];
        for texts in [
            &["I(x > 1)TRUE ~ laplace(-1, 0.5, lower = 0, upper = 2)", "`a b` ~ laplace(-1, .5)"][..],
            &[" I(x>1)TRUE≥0", "I(x > 1)TRUE < 2e0", ".~Laplace (−1,0.5) "],
            &[
                "a b ~ laplace(-1, 0.5)",
                "I(x > 1)TRUE <= 2",
                "I(x > 1)TRUE ~ laplace(-1, 0.5, lower=0, upper=Inf)",
            ],
        ] {
            assert_eq!(resolved(texts).unwrap(), expected, "{texts:?}");
        }
    }

    #[test]
    fn a_bound_cuts_the_common_prior() {
        let bounds = |texts| {
            resolved(texts).unwrap().into_iter().flatten().map(|own| own.bounds).collect::<Vec<_>>()
        };
        let positive = [0.0, f64::INFINITY];
        assert_eq!(bounds(&[". ~ laplace(0, 1, lower = 0)", "a b <= 2"]), [positive, [0.0, 2.0]]);
        assert_eq!(
            bounds(&[". ~ laplace(0, 1, lower = 0)", "a b ~ normal(0, 1)"]),
            [positive, UNBOUNDED]
        );
        assert_eq!(bounds(&[". >= 0", "a b ~ normal(0, 1)"]), [positive; 2]);
    }

    #[test]
    fn each_mistake_is_named() {
        for (texts, words) in [
            (
                &["z ~ normal(0, 1)"][..],
                r#""z", which is no coefficient. They are "(Intercept)", "I(x > 1)TRUE", "`a b`""#,
            ),
            (&["a b = normal(0, 1)"], "there is no `~`"),
            (&["~ normal(0, 1)"], "no coefficient is named"),
            (&["a b ~ normal"], "must follow"),
            (&["a b ~ norml(0, 1)"], r#"did you mean "normal"?"#),
            (&["a b ~ normal(0, 0,5)"], "(mean, sd)"),
            (&["a b ~ normal(0, -1)"], "`sd` is -1.0"),
            (&["a b ~ normal(0, 1"], "must end in `)`"),
            (&["0 <= a b <= 1"], "a statement of its own"),
            (&["a b ~ uniform(0, inf)"], "two finite ends"),
            (&["a b ~ student_t(0, 0, 1)"], "`nu` is 0.0"),
            (&["a b >= NaN"], "not a number"),
            (&["a b >= 0", "a b > 1"], "twice"),
        ] {
            let message = resolved(texts).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
