//! The built-in families, by name.

use crate::failure::{Failure, Result};
use crate::options::EmitOptions;
use crate::output::aligned;
use envelope_fit::__private::{near_miss, quoted, suggestion};
use envelope_rt::families::TABLE;
use envelope_rt::{FamilyInfo, Precision, Response};
use indexmap::IndexSet;

/// What other packages call a family, where the nearest of our names is another family or none.
const OTHER_NAMES: [(&str, &str); 9] = [
    ("bernoulli", "binomial"),
    ("logistic", "binomial"),
    ("normal", "gaussian"),
    ("multinomial", "categorical"),
    ("cumulative", "ordinal"),
    ("negbinomial", "negative_binomial"),
    ("nb", "negative_binomial"),
    ("zip", "zero_inflated_poisson"),
    ("zinb", "zero_inflated_negative_binomial"),
];

/// Splits R's `binomial(link = "probit")` into a family and a link, which must agree with one that is given apart.
pub fn family_and_link<'a>(
    typed: &'a str,
    link: Option<&'a str>,
) -> Result<(&'a str, Option<&'a str>)> {
    let Some((family, rest)) = typed.split_once('(') else { return Ok((typed.trim(), link)) };
    let mistake = || {
        Failure::usage(format!(
            "the family {} should read like binomial(link = \"probit\"); `--param NAME=VALUE` fixes a parameter",
            quoted(typed)
        ))
    };
    let inner = rest.trim_end().strip_suffix(')').ok_or_else(mistake)?;
    let value = match inner.split_once('=') {
        Some((name, value)) if name.trim() == "link" => value,
        Some(_) => return Err(mistake()),
        None if inner.trim().parse::<f64>().is_ok() => return Err(mistake()),
        None => inner,
    };
    let own = Some(value.trim().trim_matches(['"', '\''])).filter(|own| !own.is_empty());
    if own.zip(link).is_some_and(|(own, link)| own != link) {
        return Err(Failure::usage("`--family` and `--link` name different links: drop one"));
    }
    Ok((family.trim(), own.or(link)))
}

pub fn find(family: &str, link: Option<&str>) -> Result<FamilyInfo> {
    // The table also understands R's spellings.
    let known: IndexSet<_> = TABLE
        .names()
        .filter_map(|(_, link)| TABLE.entry(family, link).ok())
        .map(|entry| entry.link())
        .collect();
    let links = Vec::from_iter(known);
    let Some(first) = links.first() else {
        let names = Vec::from_iter(TABLE.names().map(|(name, _)| name).collect::<IndexSet<_>>());
        let meant = OTHER_NAMES.iter().find(|(other, _)| *other == family);
        let advice = near_miss(meant.map_or(family, |(_, ours)| ours), &names);
        let advice = advice.as_deref().unwrap_or("`envelope families` lists them");
        return Err(Failure::usage(format!("there is no family {}: {advice}", quoted(family))));
    };
    let link = link.unwrap_or(default_link(family).unwrap_or(first));
    TABLE.entry(family, link).map_err(|_| {
        Failure::usage(format!(
            "the family {family} has no link {}: {}",
            quoted(link),
            suggestion(link, &links)
        ))
    })
}

/// Returns R's default link, where that is not the table's first.
fn default_link(family: &str) -> Option<&'static str> {
    match family {
        "gamma" | "Gamma" => Some("inverse"),
        "inverse.gaussian" => Some("1/mu^2"),
        _ => None,
    }
}

pub fn families() -> String {
    let row = |entry: FamilyInfo| {
        let joined =
            |names: Vec<&str>| if names.is_empty() { "-".to_owned() } else { names.join(", ") };
        let is_default =
            find(entry.name(), None).is_ok_and(|default| default.link() == entry.link());
        vec![
            entry.name().to_owned(),
            format!("{}{}", entry.link(), if is_default { " *" } else { "" }),
            joined(entry.parameters().collect()),
            joined(entry.columns().collect()),
            if entry.is_log_concave() { "exact, chains, nuts" } else { "chains, nuts" }.to_owned(),
            match entry.response() {
                Response::Ordinal => "ordered levels",
                Response::Categorical => "levels",
                _ => entry.condition("y").unwrap_or("any"),
            }
            .to_owned(),
        ]
    };
    let heading =
        ["family", "link", "--param", "--obs", "--method", "response"].map(str::to_owned).to_vec();
    let rows: Vec<_> = [heading].into_iter().chain(TABLE.entries().map(row)).collect();
    format!("{}\n* the default link\n", aligned(&rows, usize::MAX))
}

pub fn emit(options: &EmitOptions) -> Result<String> {
    let (family, link) = family_and_link(&options.family, options.link.as_deref())?;
    let family = find(family, link)?;
    let precision = if options.single { Precision::Single } else { Precision::Double };
    Ok(if options.shards {
        family.shards().join("\n")
    } else {
        family.program(precision).to_owned()
    })
}
