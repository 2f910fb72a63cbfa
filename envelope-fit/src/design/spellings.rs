//! Levels that were probably meant to be one.

use super::factor::Factor;
use super::scope::{Scope, Values};
use crate::Remark;
use crate::error::Result;
use crate::formula::arithmetic::items;
use crate::formula::{Expression, Node};
use crate::message::{Message, Setting};
use crate::words::{escaped, quoted};
use std::collections::HashMap;
use unicode_normalization::UnicodeNormalization;

/// Warns of each level that is spelt almost like an earlier one.
pub fn of_levels(variable: &Expression, factor: &Factor) -> Vec<Remark> {
    let mut firsts = HashMap::new();
    let twins = factor.levels.iter().filter_map(|level| {
        let first = *firsts.entry(folded(level)).or_insert(level);
        (first != level).then(|| warning(variable, first, level))
    });
    twins.collect()
}

/// Warns of each level that a comparison such as `g == "case"` only just misses.
pub fn of_comparisons(scope: Scope, expression: &Expression) -> Result<Vec<Remark>> {
    let mut warnings = Vec::new();
    let text = |item: &Expression| {
        if let Node::Text(text) = &item.node { Some(text.clone()) } else { None }
    };
    if let Node::Chain(variable, rest) = &expression.node
        && let [('≡' | '≠' | '∈', right)] = &rest[..]
        && let Some(all) = items(right).iter().map(text).collect::<Option<Vec<_>>>()
        && let Values::Factor(factor) = scope.values(variable)?
    {
        let keys: HashMap<_, _> = all.iter().map(|wanted| (folded(wanted), wanted)).collect();
        let others = factor.levels.iter().filter(|level| !all.contains(level));
        warnings.extend(
            others.filter_map(|level| Some(warning(variable, keys.get(&folded(level))?, level))),
        );
    }
    for operand in expression.operands() {
        warnings.extend(of_comparisons(scope, operand)?);
    }
    Ok(warnings)
}

/// Removes differences of case, width, spaces, kinds of apostrophe or dash, and a final full stop.
fn folded(level: &str) -> String {
    let visible: String =
        level.chars().map(plain_punctuation).nfkc().filter(|&c| !is_space(c)).collect();
    // Going through capitals joins `ß` with `ss`. The Turkish capital `İ` leaves its dot behind.
    visible.trim_end_matches('.').to_uppercase().to_lowercase().replace("i\u{307}", "i")
}

fn plain_punctuation(c: char) -> char {
    match c {
        '‘' | '’' | 'ʼ' | '′' | '´' | '`' => '\'',
        '\u{2010}'..='\u{2015}' | '−' => '-',
        _ => c,
    }
}

/// This includes the soft hyphen, and the spaces and marks of no width.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// Describes the first difference between two levels that fold to the same text.
fn difference(one: &str, other: &str) -> String {
    let shared = one.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    match [one, other].map(|level| level.chars().nth(shared)) {
        pair if pair.into_iter().flatten().any(is_space) => "their spaces differ".to_owned(),
        [Some(a), Some(b)] if a.to_lowercase().eq(b.to_lowercase()) => {
            "their case differs".to_owned()
        }
        [Some(a), Some(b)] => {
            format!("one has U+{:04X} where the other has U+{:04X}", u32::from(a), u32::from(b))
        }
        _ => "one has a further full stop".to_owned(),
    }
}

fn warning(variable: &Expression, one: &str, other: &str) -> Remark {
    let difference = difference(one, other);
    // Unusual spaces are escaped, because two kinds of space would look the same.
    let shown = |c: char| match c != ' ' && is_space(c) {
        true => c.escape_unicode().to_string(),
        false => c.to_string(),
    };
    let [one, other] =
        [one, other].map(|level| String::from_iter(quoted(level).chars().map(shown)));
    let name = escaped(&variable.to_string());
    Remark::warning(format!(
        "{one} and {other} are different levels of {name}, since {difference}: if they mean the same, spell them alike"
    ))
}

/// Warns of each level that looks like a word for a missing value.
pub fn of_missing(variable: &Expression, factor: &Factor) -> Vec<Remark> {
    const WORDS_FOR_MISSING: [&str; 10] =
        ["na", "n/a", "#n/a", "n.a.", "nan", "null", "?", ".", "-", "--"];
    let name = escaped(&variable.to_string());
    let warning = |level: &String| {
        let finding = Message::from(format!("{} is a level of {name}; give ", quoted(level)));
        Remark::warning(finding + Setting::Missing(level.clone()) + " if it means missing")
    };
    let is_suspect = |level: &&String| WORDS_FOR_MISSING.contains(&level.to_lowercase().as_str());
    factor.levels.iter().filter(is_suspect).map(warning).collect()
}
