//! The tree of a formula, with R's precedence. Terms and the arithmetic inside calls share it.

use super::formula_error;
use super::tokens::{PACKAGES, Token, spelt, typed};
use crate::error::{Error, Result};
use crate::words::{R_DIGITS, counted, quoted, significant};
use std::fmt;

/// The deepest nesting of brackets, calls, signs and powers. It bounds every recursion over the tree.
const MAX_NESTING: usize = 32;
/// Operators that group from the left, loosest first. Signs and powers bind tighter.
const PRECEDENCE: [&str; 7] = ["|", "&", COMPARISONS, "+-", "*/", "∈", ":"];
/// `!` takes all that follows it, up to an `&` or an `|`.
const NEGATED_LEVEL: usize = 2;
/// The comparison operators, with one character standing for each of `==`, `!=`, `<=` and `>=`.
pub const COMPARISONS: &str = "≡≠<≤>≥";

#[derive(Clone, Debug)]
pub struct Expression {
    pub node: Node,
    pub place: usize,
}

#[derive(Clone, Debug)]
pub enum Node {
    Name(String),
    Number(f64),
    Text(String),
    Truth(bool),
    Dot,
    /// An argument after its name.
    Named(String, Box<Expression>),
    Call(String, Vec<Expression>),
    Brackets(Box<Expression>),
    /// An operand after `+`, `-` or `!`.
    Signed(char, Box<Expression>),
    /// A run of operators of one precedence. It is flat, so that a long sum is not a deep tree.
    Chain(Box<Expression>, Vec<(char, Expression)>),
}

impl Expression {
    pub fn names(&self) -> Vec<(&str, usize)> {
        match &self.node {
            Node::Name(name) => vec![(name, self.place)],
            Node::Named(..) if self.switch().is_some() => Vec::new(),
            _ => self.operands().into_iter().flat_map(Expression::names).collect(),
        }
    }

    /// Lists the expressions directly inside this one.
    pub fn operands(&self) -> Vec<&Expression> {
        match &self.node {
            Node::Name(_) | Node::Number(_) | Node::Text(_) | Node::Truth(_) | Node::Dot => {
                Vec::new()
            }
            Node::Call(_, arguments) => arguments.iter().collect(),
            Node::Brackets(inner) | Node::Signed(_, inner) | Node::Named(_, inner) => vec![inner],
            Node::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, next)| next)).collect()
            }
        }
    }

    /// Returns the function's name without its package, and the arguments, if this is a call.
    pub fn call(&self) -> Option<(&str, &[Expression])> {
        let Node::Call(name, arguments) = &self.node else { return None };
        Some((
            PACKAGES.iter().find_map(|package| name.strip_prefix(package)).unwrap_or(name),
            arguments,
        ))
    }

    /// Returns the arguments if this is a call of that function. Any other number of them is an
    /// error.
    pub fn arguments_of<const N: usize>(&self, function: &str) -> Result<Option<&[Expression; N]>> {
        let Some((name, arguments)) = self.call().filter(|(name, _)| *name == function) else {
            return Ok(None);
        };
        let mistake =
            |_| formula_error(self.place, format!("{name}() takes {}", counted(N, "argument")));
        arguments.try_into().map(Some).map_err(mistake)
    }

    /// Matches a call's arguments to these names as R does: by the start of a name, and then in order. Only the first
    /// `by_position` may go without their names.
    pub fn matched<const N: usize>(
        &self,
        names: [&str; N],
        by_position: usize,
    ) -> Result<[Option<Expression>; N]> {
        let (function, arguments) = self.call().unwrap_or_default();
        let mut slots = [const { None }; N];
        let (named, unnamed): (Vec<_>, Vec<_>) =
            arguments.iter().partition(|own| matches!(own.node, Node::Named(..)));
        for argument in named.into_iter().chain(unnamed) {
            let (index, value) = match &argument.node {
                Node::Named(start, value) => {
                    let node = argument.switch().map_or_else(|| value.node.clone(), Node::Truth);
                    (
                        names.iter().position(|name| name.starts_with(start)),
                        Expression { node, place: value.place },
                    )
                }
                _ => (slots[..by_position].iter().position(Option::is_none), argument.clone()),
            };
            if index.is_none_or(|index| slots[index].replace(value).is_some()) {
                let problem = format!(
                    "{function}() has no such argument: it takes {}, once each",
                    names.join(", ")
                );
                return Err(formula_error(argument.place, problem));
            }
        }
        Ok(slots)
    }

    /// Reads an argument such as `raw = T`. Anywhere else, `T` and `F` are columns.
    fn switch(&self) -> Option<bool> {
        let Node::Named(name, value) = &self.node else { return None };
        let Node::Name(letter) = &value.node else { return None };
        (["raw", "center", "scale", "intercept"].contains(&name.as_str())
            && ["T", "F"].contains(&letter.as_str()))
        .then(|| letter == "T")
    }

    /// The first operator, if this is a run of them.
    pub fn operator(&self) -> Option<char> {
        if let Node::Chain(_, rest) = &self.node { Some(rest[0].0) } else { None }
    }

    /// Whether the value is `TRUE` or `FALSE`, whatever the columns hold.
    pub fn is_logical(&self) -> bool {
        match &self.node {
            Node::Chain(_, rest) => COMPARISONS.contains(rest[0].0) || "|&∈".contains(rest[0].0),
            Node::Brackets(inner) => inner.is_logical(),
            Node::Call(name, _) => name == "is.na",
            node => matches!(node, Node::Signed('!', _) | Node::Truth(_)),
        }
    }
}

/// Writes the expression as R does in a coefficient's name.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Node::Name(name) => f.write_str(&spelt(name)),
            Node::Number(value) => f.write_str(&significant(*value, R_DIGITS)),
            Node::Text(text) => {
                write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Node::Truth(truth) => f.write_str(if *truth { "TRUE" } else { "FALSE" }),
            Node::Dot => f.write_str("."),
            Node::Named(name, inner) => write!(f, "{} = {inner}", spelt(name)),
            Node::Call(name, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(Expression::to_string).collect();
                let bare = self.call().map_or("", |(bare, _)| bare);
                let name = if spelt(bare) == bare { name.clone() } else { spelt(name) };
                write!(f, "{name}({})", arguments.join(", "))
            }
            Node::Brackets(inner) => write!(f, "({inner})"),
            Node::Signed(sign, inner) => write!(f, "{sign}{inner}"),
            Node::Chain(first, rest) => {
                write!(f, "{first}")?;
                rest.iter().try_for_each(|(sign, next)| match sign {
                    '/' | ':' | '^' => write!(f, "{sign}{next}"),
                    _ => write!(f, " {} {next}", typed(*sign)),
                })
            }
        }
    }
}

/// Parses the two sides of the `~`.
pub fn parse(mut tokens: Vec<(Token, usize)>) -> Result<(Expression, Expression)> {
    tokens.reverse();
    let mut parser = Parser { ahead: tokens, depth: 0 };
    if matches!(parser.peek().0, Token::Sign('~') | Token::End) {
        return Err(parser.unexpected("a response, as in `y ~ a + b`,"));
    }
    let response = parser.chain(0)?;
    parser.take("~").ok_or_else(|| parser.unexpected("`~`, as in `y ~ a + b`,"))?;
    let predictors = parser.chain(0)?;
    match parser.peek().0 {
        Token::End => Ok((response, predictors)),
        _ => Err(parser.unexpected("an operator such as `+`")),
    }
}

/// Parses one expression that has no `~`.
pub fn parse_value(mut tokens: Vec<(Token, usize)>) -> Result<Expression> {
    tokens.reverse();
    let mut parser = Parser { ahead: tokens, depth: 0 };
    let value = parser.chain(0)?;
    match parser.peek().0 {
        Token::End => Ok(value),
        Token::Sign('=') => Err(formula_error(parser.peek().1, "to compare, write `==`")),
        _ => Err(parser.unexpected("an operator such as `+`")),
    }
}

struct Parser {
    /// The remaining tokens, with the next one last. `End` is never taken, so this is never empty.
    ahead: Vec<(Token, usize)>,
    depth: usize,
}

impl Parser {
    fn peek(&self) -> &(Token, usize) {
        &self.ahead[self.ahead.len() - 1]
    }

    fn take(&mut self, signs: &str) -> Option<char> {
        let Token::Sign(sign) = self.peek().0 else { return None };
        self.ahead.pop_if(|_| signs.contains(sign)).map(|_| sign)
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let (token, place) = self.peek();
        let found = match token {
            Token::Name(name) => {
                format!("{}; a name with spaces goes in `back quotes`", quoted(name))
            }
            Token::Number(value) => significant(*value, R_DIGITS),
            Token::Text(text) => format!("the text {}", quoted(text)),
            Token::Truth(truth) => truth.to_string().to_uppercase(),
            Token::Sign(sign) => format!("`{}`", typed(*sign)),
            Token::End => "the end".to_owned(),
        };
        formula_error(*place, format!("expected {wanted} but found {found}"))
    }

    fn nested(&mut self, level: usize) -> Result<Expression> {
        if self.depth == MAX_NESTING {
            return Err(formula_error(
                self.peek().1,
                format!("a formula may nest at most {MAX_NESTING} deep"),
            ));
        }
        self.depth += 1;
        let inner = self.chain(level);
        self.depth -= 1;
        inner
    }

    fn chain(&mut self, level: usize) -> Result<Expression> {
        let Some(signs) = PRECEDENCE.get(level) else { return self.power() };
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some(sign) = self.take(signs) {
            rest.push((sign, self.chain(level + 1)?));
        }
        Ok(joined(first, rest))
    }

    fn power(&mut self) -> Result<Expression> {
        let place = self.peek().1;
        if let Some(sign) = self.take("+-!") {
            let level = if sign == '!' { NEGATED_LEVEL } else { PRECEDENCE.len() };
            return Ok(Expression {
                node: Node::Signed(sign, Box::new(self.nested(level)?)),
                place,
            });
        }
        let base = Expression { node: self.atom()?, place };
        match self.take("^") {
            Some(sign) => Ok(joined(base, vec![(sign, self.nested(PRECEDENCE.len())?)])),
            None => Ok(base),
        }
    }

    fn atom(&mut self) -> Result<Node> {
        let node = match self.peek().0.clone() {
            Token::Name(name) => Node::Name(name),
            Token::Number(value) => Node::Number(value),
            Token::Text(text) => Node::Text(text),
            Token::Truth(truth) => Node::Truth(truth),
            Token::Sign('.') => Node::Dot,
            Token::Sign('(') => {
                self.ahead.pop();
                let inner = self.nested(0)?;
                return self.closed(Node::Brackets(Box::new(inner)));
            }
            _ => return Err(self.unexpected("a column's name")),
        };
        self.ahead.pop();
        match node {
            Node::Name(name) if self.take("(").is_some() => {
                let mut arguments = vec![self.argument()?];
                while self.take(",").is_some() {
                    arguments.push(self.argument()?);
                }
                self.closed(Node::Call(name, arguments))
            }
            other => Ok(other),
        }
    }

    fn argument(&mut self) -> Result<Expression> {
        let [.., (Token::Sign('='), _), (Token::Name(name), place)] = &self.ahead[..] else {
            return self.nested(0);
        };
        let name = name.clone();
        let place = *place;
        self.ahead.truncate(self.ahead.len() - 2);
        Ok(Expression { node: Node::Named(name, Box::new(self.nested(0)?)), place })
    }

    fn closed(&mut self, node: Node) -> Result<Node> {
        self.take(")").map(|_| node).ok_or_else(|| self.unexpected("`)`"))
    }
}

fn joined(first: Expression, rest: Vec<(char, Expression)>) -> Expression {
    if rest.is_empty() {
        first
    } else {
        Expression { place: first.place, node: Node::Chain(Box::new(first), rest) }
    }
}
