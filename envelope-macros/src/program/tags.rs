//! The comments in which a file says what it provides and needs.

#[derive(Debug, Default, PartialEq)]
pub struct Tags {
    pub provides: Vec<String>,
    pub depends: Vec<String>,
    pub nmath: Vec<String>,
}

impl Tags {
    /// A tag opens its line, and its list goes on past the line after a comma. Other tags are ignored.
    pub fn new(comments: &str) -> Tags {
        let mut tags = Tags::default();
        let mut open = None;
        for line in comments.lines() {
            let line = line.trim_start_matches(|c: char| c.is_whitespace() || "/*!".contains(c));
            let continued = open.take().filter(|_| !line.starts_with('@'));
            if continued.is_none() && !line.starts_with('@') {
                continue;
            }
            for (index, part) in line.split('@').enumerate() {
                let mut words = part
                    .split(|c: char| c.is_whitespace() || ",:;()".contains(c))
                    .filter(|word| !word.is_empty());
                let tag = if index == 0 {
                    continued.clone()
                } else {
                    words.next().map(str::to_lowercase)
                };
                let list = match tag.as_deref() {
                    Some("provides") => &mut tags.provides,
                    Some("depends") => &mut tags.depends,
                    Some("calls_nmath" | "depends_nmath" | "all_depends_nmath") => &mut tags.nmath,
                    _ => continue,
                };
                for word in words.filter(|word| !word.eq_ignore_ascii_case("none")) {
                    if !list.iter().any(|known| known == word) {
                        list.push(word.to_owned());
                    }
                }
                open = tag.filter(|_| part.trim_end().ends_with(','));
            }
        }
        tags
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::Source;

    #[test]
    fn spacing_line_ends_and_encodings_make_no_difference() {
        let tags = |bytes: &[u8]| Source::new(String::new(), bytes).unwrap().tags;
        let plain = tags(b"// @provides: a, b\n// @depends: c\n// @calls_nmath: dt\n");
        assert_eq!(plain.provides, ["a", "b"]);
        for text in [
            "\u{feff}//@provides a b\r\n//\t@ depends :c \r\n//  @Calls_nmath:dt",
            "/* @provides: a(),\r *   b\r * not c, as me@provides.org says\r * @depends c*/ /// @depends_nmath dt",
            "// @provides: a @provides b;\n// @depends: none\n// @depends: c\n// @all_depends_nmath_count: 1\n\
             // @all_depends_nmath: dt, dt\nchar *s = \"// @depends: d\";",
        ] {
            let wide = "\u{feff}".encode_utf16().chain(text.encode_utf16());
            assert_eq!(tags(text.as_bytes()), plain, "{text}");
            assert_eq!(tags(&wide.flat_map(u16::to_le_bytes).collect::<Vec<_>>()), plain, "{text}");
        }
    }
}
