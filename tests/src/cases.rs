//! Reads the reference cases: a design, a prior, and independently computed answers.

use crate::{csv, vector};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Model, Prior, families};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The case that one folder holds.
pub struct Case {
    /// The folder's name.
    pub name: String,
    /// Its `case.json`.
    pub facts: Value,
    rows: Vec<csv::Row>,
}

/// The cases of real data that ship.
pub fn shipped() -> Vec<Case> {
    in_folder(Path::new("data/cases"))
}

/// Returns the case of real data that has this name.
pub fn shipped_case(name: &str) -> Case {
    Case::read(&Path::new("data/cases").join(name)).unwrap()
}

fn outside_folder() -> Option<PathBuf> {
    std::env::var_os("ENVELOPE_CASES").map(PathBuf::from)
}

/// The simulated cases, and those in the folder that `ENVELOPE_CASES` names, if it is set.
pub fn further() -> Vec<Case> {
    let mut cases = in_folder(Path::new("data/simulated"));
    cases.extend(outside_folder().iter().flat_map(|folder| in_folder(folder)));
    cases
}

/// A simulated case, and the real one that it imitates if `ENVELOPE_CASES` has that.
pub fn simulated_and_real(simulated: &str, real: &str) -> Vec<Case> {
    let simulated = Case::read(&Path::new("data/simulated").join(simulated)).unwrap();
    let real = outside_folder().and_then(|folder| Case::read(&folder.join(real)));
    [simulated].into_iter().chain(real).collect()
}

fn in_folder(folder: &Path) -> Vec<Case> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<Case> = paths.filter_map(|path| Case::read(&path)).collect();
    assert!(!cases.is_empty(), "{folder:?} has no cases");
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
}

/// A JSON list of numbers.
pub fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

/// A JSON list of rows.
pub fn matrix(rows: &Value) -> DMatrix<f64> {
    let rows: Vec<_> = rows.as_array().unwrap().iter().map(numbers).collect();
    DMatrix::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j])
}

impl Case {
    fn read(path: &Path) -> Option<Case> {
        let facts =
            serde_json::from_str(&std::fs::read_to_string(path.join("case.json")).ok()?).unwrap();
        let name = path.file_name()?.to_string_lossy().into_owned();
        Some(Case { name, facts, rows: csv::read(path.join("data.csv")) })
    }

    fn names(&self, key: &str) -> impl Iterator<Item = &str> {
        self.facts[key].as_array().unwrap().iter().map(|name| name.as_str().unwrap())
    }

    /// A column of `data.csv`.
    pub fn column(&self, name: &str) -> DVector<f64> {
        DVector::from_iterator(self.rows.len(), self.rows.iter().map(|row| row.number(name)))
    }

    /// The predictors' columns.
    pub fn design(&self) -> DMatrix<f64> {
        DMatrix::from_columns(
            &self.names("predictors").map(|name| self.column(name)).collect::<Vec<_>>(),
        )
    }

    /// The case's own model. An unknown dispersion stands at 1.
    pub fn model(&self) -> Model {
        let facts = &self.facts;
        let prior = &self.facts["prior"];
        let data = Data::new(self.design(), self.column("y"));
        let data = data.weights(self.column("wt")).offset(self.column("offset"));
        let data =
            self.names("extra").fold(data, |data, name| data.column(name, self.column(name)));
        let prior =
            Prior::normal(vector(&numbers(&prior["mean"])), matrix(&prior["precision"])).unwrap();
        let params = facts["params"].as_object().unwrap().iter();
        let params = params.map(|(name, value)| (name.as_str(), value.as_f64().unwrap()));
        let unknown = facts["precision_prior"].is_object().then_some(("dispersion", 1.0));
        let family = facts["family"].as_str().unwrap();
        let link = facts["link"].as_str().unwrap();
        families::TABLE
            .model(family, link, &params.chain(unknown).collect::<Vec<_>>(), data, prior)
            .unwrap()
    }
}
