//! Reads a label selector as kubectl's `-l` writes it: `env in (prod, dev),tier!=db,!canary`.

use std::str::FromStr;

use super::{InvalidSelector, Operator, Requirement, Selector, sorted};

const SYMBOLS: [&str; 9] = ["==", "!=", "=", "!", "(", ")", ",", ">", "<"];

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let mut tokens = Tokens(text.trim_ascii_start());
        if tokens.peek().is_empty() {
            return Ok(Self::default());
        }
        let mut requirements = vec![tokens.requirement()?];
        while tokens.skip(",") {
            requirements.push(tokens.requirement()?);
        }
        match tokens.peek() {
            "" => Self::new(requirements),
            _ => Err(tokens.unexpected("',' or 'end of string'")),
        }
    }
}

/// The text not yet read, with no leading space.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn requirement(&mut self) -> Result<Requirement, InvalidSelector> {
        let negated = self.skip("!");
        let key = self.word().ok_or_else(|| self.unexpected("identifier"))?.to_owned();
        let operator = if negated { Operator::DoesNotExist } else { self.operator()? };
        Ok(Requirement { key, operator })
    }

    fn operator(&mut self) -> Result<Operator, InvalidSelector> {
        Ok(match self.peek() {
            "" | "," => Operator::Exists,
            "=" | "==" => Operator::Equals(self.advance().value()),
            "!=" => Operator::NotEquals(self.advance().value()),
            "in" => Operator::In(self.advance().set()?),
            "notin" => Operator::NotIn(self.advance().set()?),
            ">" => Operator::GreaterThan(self.advance().integer()?),
            "<" => Operator::LessThan(self.advance().integer()?),
            _ => return Err(self.unexpected("in, notin, =, ==, !=, gt, lt")),
        })
    }

    fn set(&mut self) -> Result<Vec<String>, InvalidSelector> {
        if !self.skip("(") {
            return Err(self.unexpected("'('"));
        }
        let mut values = vec![self.value()];
        while self.skip(",") {
            values.push(self.value());
        }
        if self.skip(")") { Ok(sorted(values)) } else { Err(self.unexpected("',' or ')'")) }
    }

    fn integer(&mut self) -> Result<i64, InvalidSelector> {
        let number = self.peek().parse().map_err(|_| self.unexpected("an integer"))?;
        self.advance();
        Ok(number)
    }

    /// A label's value may be empty, so a missing one is no error.
    fn value(&mut self) -> String {
        self.word().unwrap_or_default().to_owned()
    }

    fn word(&mut self) -> Option<&'a str> {
        let token = Some(self.peek()).filter(|token| !token.is_empty() && !SYMBOLS.contains(token))?;
        self.advance();
        Some(token)
    }

    fn skip(&mut self, symbol: &str) -> bool {
        let found = self.peek() == symbol;
        if found {
            self.advance();
        }
        found
    }

    /// The next symbol or word; empty at the end.
    fn peek(&self) -> &'a str {
        let ends_word = |c: char| c.is_ascii_whitespace() || "=!(),><".contains(c);
        let symbol = SYMBOLS.into_iter().find(|symbol| self.0.starts_with(symbol));
        symbol.or_else(|| self.0.split(ends_word).next()).unwrap_or_default()
    }

    fn advance(&mut self) -> &mut Self {
        self.0 = self.0.strip_prefix(self.peek()).unwrap_or_default().trim_ascii_start();
        self
    }

    fn unexpected(&self, expected: &'static str) -> InvalidSelector {
        InvalidSelector::Syntax { found: self.peek().to_owned(), expected }
    }
}
