//! The identifiers and comments of generated code.
//!
//! Every name that comes from an author has a prefix, such as `v_` for a variable. That keeps `half` or
//! `local` clear of OpenCL's own words and of ours.

use super::dialect::{Dialect, Fragment};
use crate::graph::constants::NamedNumber;
use std::collections::HashSet;

/// A name that both languages accept. Other letters become their code points.
pub fn ascii(name: &str) -> String {
    let spell = |c: char| if c.is_ascii() { c.to_string() } else { format!("u{:x}", u32::from(c)) };
    name.chars().map(spell).collect()
}

/// Text that cannot leave a `//` comment. A backslash or the trigraph `??/` would join the next line to
/// the comment, and some drivers refuse what is not ASCII.
pub fn comment(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if matches!(
            (safe.chars().last(), c),
            (Some('?'), '?') | (Some('*'), '/') | (Some('/'), '*')
        ) {
            safe.push(' ');
        }
        match c {
            '\t' => safe.push_str("    "),
            ' '..='~' if c != '\\' => safe.push(c),
            _ => safe.push_str(&format!("<U+{:04X}>", u32::from(c))),
        }
    }
    safe.trim_end().to_owned()
}

/// The identifiers of one scope, all distinct.
#[derive(Default)]
pub struct Scope {
    taken: HashSet<String>,
    temporaries: usize,
    /// The constants that have been used, each with its identifier.
    constants: Vec<(NamedNumber, String)>,
}

impl Scope {
    /// The wanted name, with a number if it is taken.
    pub fn claim(&mut self, wanted: &str) -> String {
        let wanted = ascii(wanted);
        let mut name = wanted.clone();
        let mut copy = 1;
        while !self.taken.insert(name.clone()) {
            copy += 1;
            name = format!("{wanted}_{copy}");
        }
        name
    }

    pub fn variable(&mut self, name: &str) -> String {
        self.claim(&format!("v_{name}"))
    }

    pub fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("t{}", self.temporaries)
    }

    /// Prints `value` through a constant that equals it or its negative, or else as a literal.
    pub fn number(
        &mut self,
        value: f64,
        constant: Option<NamedNumber>,
        dialect: Dialect,
    ) -> Fragment {
        let Some(constant) = constant.filter(|_| value.is_finite()) else {
            return dialect.number(value);
        };
        let sign =
            if value.is_sign_negative() == constant.value.is_sign_negative() { "" } else { "-" };
        let name = match self.constants.iter().find(|(known, _)| *known == constant) {
            Some((_, name)) => name.clone(),
            None => {
                let name = self.claim(&constant.name);
                self.constants.push((constant, name.clone()));
                name
            }
        };
        dialect.scalar(format!("{sign}{name}"))
    }

    /// Puts the definitions of the constants before `lines`. They are local to the function, since an
    /// author's own kernel may follow it and use the same names.
    pub fn with_constants(&self, lines: Vec<String>, dialect: Dialect) -> Vec<String> {
        let define = |(constant, name): &(NamedNumber, String)| {
            dialect.define_constant(name, constant.value)
        };
        self.constants.iter().map(define).chain(lines).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_leave_its_comment() {
        assert_eq!(comment("a \\ "), "a <U+005C>");
        assert_eq!(comment("what???/"), "what? ? ?/");
        assert_eq!(comment("/*/ x"), "/ * / x");
        assert_eq!(comment("σ\r\n\0"), "<U+03C3><U+000D><U+000A><U+0000>");
    }

    #[test]
    fn no_two_variables_share_a_name() {
        let mut scope = Scope::default();
        let names = ["x", "x", "x_2", "α", "u3b1"].map(|name| scope.variable(name));
        assert_eq!(names, ["v_x", "v_x_2", "v_x_2_2", "v_u3b1", "v_u3b1_2"]);
    }
}
