//! Families by name, checked at compile time.

use crate::family::{Definition, Facts};
use crate::{Data, Error, ErrorKind, FamilyInfo, Model, Prior};
use std::fmt;

/// R's names for our families. A name that the table itself holds takes precedence.
const R_SPELLINGS: &[(&str, &str)] = &[
    ("Gamma", "gamma"),
    ("quasibinomial", "binomial"),
    ("quasipoisson", "poisson"),
    ("inverse.gaussian", "inverse_gaussian"),
    ("negative.binomial", "negative_binomial"),
];

/// Builds a [`DispatchTable`] from the types of built-in families and your own.
///
/// A family and link that appear twice fail to compile. After `log_concave:`, so does a family that
/// is not declared log-concave.
///
/// ```
/// use envelope_rt::families::{BinomialLogit, PoissonLog};
/// use envelope_rt::{DispatchTable, dispatch_table};
///
/// static TABLE: DispatchTable = dispatch_table![log_concave: BinomialLogit, PoissonLog];
///
/// assert_eq!(TABLE.names().last(), Some(("poisson", "log")));
/// ```
#[macro_export]
macro_rules! dispatch_table {
    (log_concave: $($family:ty),* $(,)?) => { $crate::dispatch_table!(@demanding true; $($family),*) };
    (@demanding $log_concave:literal; $($family:ty),*) => {{
        const _: () = $crate::__private::verify_table(
            &[$($crate::__private::Facts::of::<$family>()),*],
            $log_concave,
        );
        const { $crate::__private::dispatch_table(&[$(<$family as $crate::Family>::__DEFINITION),*]) }
    }};
    ($($family:ty),* $(,)?) => { $crate::dispatch_table!(@demanding false; $($family),*) };
}

/// Families to be chosen by name at run time. [`dispatch_table!`] builds one.
#[derive(Clone, Copy)]
pub struct DispatchTable(&'static [&'static Definition]);

impl DispatchTable {
    /// The model of the named family and link, with each of its parameters given by name.
    ///
    /// R's `Gamma`, `inverse.gaussian` and `negative.binomial` are understood. `quasibinomial` and
    /// `quasipoisson` mean plain `binomial` and `poisson`: the dispersion is 1, and is not estimated.
    ///
    /// # Errors
    ///
    /// Returns an error if the table has no such family, and lists those that it has. It also fails if a
    /// parameter is missing, unknown, repeated or invalid, and wherever [`Model::new`] would.
    pub fn model(
        &self,
        family: &str,
        link: &str,
        params: &[(&str, f64)],
        data: Data,
        prior: Prior,
    ) -> Result<Model, Error> {
        let definition = self.find(family, link)?;
        let values = in_declared_order(definition, params)?;
        definition.check_params(&values)?;
        Model::consume(definition, &values, data, &prior)
    }

    /// Each entry's family and link.
    pub fn names(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.0.iter().map(|definition| (definition.facts.name, definition.facts.link))
    }

    /// Each entry, in the table's order.
    pub fn entries(&self) -> impl Iterator<Item = FamilyInfo> + use<> {
        self.0.iter().copied().map(FamilyInfo)
    }

    /// The entry that [`model`](Self::model) would use.
    ///
    /// # Errors
    ///
    /// Returns an error if the table has no such family and link.
    pub fn entry(&self, family: &str, link: &str) -> Result<FamilyInfo, Error> {
        self.find(family, link).map(FamilyInfo)
    }

    fn find(&self, family: &str, link: &str) -> Result<&'static Definition, Error> {
        let respelt =
            R_SPELLINGS.iter().find(|(theirs, _)| *theirs == family).map(|(_, ours)| *ours);
        let position = |name| self.names().position(|entry| entry == (name, link));
        position(family).or_else(|| position(respelt?)).map(|index| self.0[index]).ok_or_else(
            || {
                let all: Vec<_> =
                    self.names().map(|(family, link)| format!("{family} ({link})")).collect();
                let message = format!(
                    "there is no family {family:?} with the link {link:?}; the table has: {}",
                    all.join(", ")
                );
                Error::new(ErrorKind::UnknownFamily, message)
            },
        )
    }
}

impl fmt::Debug for DispatchTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

fn in_declared_order(definition: &Definition, given: &[(&str, f64)]) -> Result<Vec<f64>, Error> {
    let declared: Vec<_> = definition.params.iter().map(|param| param.name).collect();
    let mistake = |name, what| definition.misnamed(name, what);
    if let Some((unknown, _)) = given.iter().find(|(name, _)| !declared.contains(name)) {
        return Err(mistake(unknown, "not a parameter"));
    }
    let value = |&name: &&'static str| {
        let mut matches = given.iter().filter(|(other, _)| *other == name);
        match (matches.next(), matches.next()) {
            (Some((_, value)), None) => Ok(*value),
            (None, _) => Err(mistake(name, "missing")),
            _ => Err(mistake(name, "given twice")),
        }
    };
    declared.iter().map(value).collect()
}

#[doc(hidden)]
pub const fn dispatch_table(families: &'static [&'static Definition]) -> DispatchTable {
    DispatchTable(families)
}

/// Checks a table's families. It runs at compile time, where a panic becomes a compile error.
#[track_caller]
#[doc(hidden)]
pub const fn verify_table(families: &[Facts], demands_log_concave: bool) {
    let mut rest = families;
    while let [family, later @ ..] = rest {
        if demands_log_concave && !family.log_concave {
            refuse(family, ") is not declared `log_concave`, which this table demands");
        }
        let mut others = later;
        while let [other, remaining @ ..] = others {
            if is_same(family.name, other.name) && is_same(family.link, other.link) {
                refuse(family, ") is in this table twice: remove or rename one");
            }
            others = remaining;
        }
        rest = later;
    }
}

const fn is_same(a: &str, b: &str) -> bool {
    let mut a = a.as_bytes();
    let mut b = b.as_bytes();
    while let ([x, more_a @ ..], [y, more_b @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        a = more_a;
        b = more_b;
    }
    a.is_empty() && b.is_empty()
}

/// Panics with a message about the family. The message is joined by hand, since a `const fn` cannot format.
#[track_caller]
const fn refuse(family: &Facts, problem: &str) -> ! {
    let mut text = [0; 1024];
    let mut parts: &[&str] = &[family.name, " (", family.link, problem];
    let mut length = 0;
    while let [part, rest @ ..] = parts
        && length + part.len() <= text.len()
    {
        text.split_at_mut(length).1.split_at_mut(part.len()).0.copy_from_slice(part.as_bytes());
        parts = rest;
        length += part.len();
    }
    match str::from_utf8(text.split_at(length).0) {
        Ok(message) => panic!("{}", message),
        Err(_) => panic!("{}", problem),
    }
}
