use super::*;
use crate::SheetReader;

fn table(bytes: &[u8], conventions: Conventions) -> Result<Table> {
    let mut reader = conventions.missing.iter().fold(SheetReader::new(), SheetReader::missing);
    if let Some(mark) = conventions.decimal {
        reader = reader.decimal_mark(mark);
    }
    reader.read("f.csv", bytes)?.into_table(&["y", "x"], &mut Vec::new())
}

fn column_x(text: &str, decimal: Option<DecimalMark>) -> Result<Option<Vec<f64>>> {
    let table = table(text.as_bytes(), Conventions { decimal, missing: Vec::new() })?;
    table.numbers(table.find("x").map_err(Error::data)?)
}

/// Saves a table with a random mixture of habits.
fn saved(table: &[[String; 3]], random: &mut fastrand::Rng) -> Vec<u8> {
    let (delimiter, mark) = random
        .choice([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (",", ",")])
        .unwrap();
    let row_names = random.usize(..4);
    let end = random.choice(["", delimiter]).unwrap();
    let blank = delimiter.repeat(random.usize(..4));
    let mut lines = vec![
        random.choice(["", "Trial of x and y, 2024", "x", "# saved; by hand"]).unwrap().to_owned()
            + &blank,
    ];
    for (index, [y, x, g]) in table.iter().enumerate() {
        let name = match row_names {
            1 | 2 if index > 0 => Some(index.to_string()),
            1 => Some(String::new()),
            _ => None,
        };
        let cells =
            name.into_iter().chain([y.clone(), x.replace('.', mark), g.clone()]).map(|cell| {
                match random.usize(..4) {
                    _ if cell.contains(delimiter) => format!("\"{cell}\""),
                    0 => format!("\"{cell}\""),
                    1 => format!(" {cell}\u{a0} "),
                    2 => format!(" \"{cell}\""),
                    _ => cell,
                }
            });
        lines.push(
            cells.collect::<Vec<_>>().join(delimiter) + if row_names == 2 { "" } else { end },
        );
        lines.extend((random.usize(..4) == 0).then(|| blank.clone()));
    }
    let text = lines.join(random.choice(["\n", "\r\n", "\r"]).unwrap());
    let marked = format!("\u{feff}{text}");
    match random.usize(..5) {
        0 => marked.into_bytes(),
        1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        3 => encoding_rs::WINDOWS_1252.encode(&text).0.into_owned(),
        _ => text.into_bytes(),
    }
}

#[test]
fn any_mixture_of_habits_reads_as_the_clean_file() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let x: Vec<f64> = (0..random.usize(2..9))
            .map(|_| f64::from(random.i32(-99_999..99_999)) / 100.0)
            .collect();
        let groups: Vec<_> =
            x.iter().map(|_| random.choice(["Zürich", "a, b; c", "y", "5 €"]).unwrap()).collect();
        let rows = x
            .iter()
            .zip(&groups)
            .map(|(x, group)| [random.u8(..3).to_string(), x.to_string(), group.to_string()]);
        let clean: Vec<_> =
            [["y", "x", "größe"].map(str::to_owned)].into_iter().chain(rows).collect();
        let bytes = saved(&clean, &mut random);
        let read = || -> Result<bool> {
            let table = table(&bytes, Conventions::default())?;
            let find = |name| table.find(name).map_err(Error::data);
            let is_same = table.names()? == clean[0]
                && table.numbers(find("x")?)?.as_ref() == Some(&x)
                && table.cells(find("größe")?).flatten().eq(groups.iter().copied());
            Ok(is_same)
        };
        assert!(matches!(read(), Ok(true)), "{:?}\n{}", read(), String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn decimal_marks_follow_the_evidence() {
    for (text, decimal, expected) in [
        ("y,x\n1,1.234\n1,987\n", None, [1.234, 987.0]),
        ("y;x\n1;1,234\n1;2,345\n", None, [1.234, 2.345]),
        ("y;x\n0.5;1.234\n1;2.345\n", None, [1.234, 2.345]),
        ("y;x\n1;1.234,5\n1;2.345\n", None, [1234.5, 2345.0]),
        ("y;x\n1;1 234,5\n1;−2,5e-1\n", None, [1234.5, -0.25]),
        ("y,x\n1,\"1,234,567\"\n1,\"2,345\"\n", None, [1_234_567.0, 2345.0]),
        ("y;x\n1;1.234\n1;987\n", Some(DecimalMark::Comma), [1234.0, 987.0]),
        ("x\n1,5\n2,5\n", None, [1.5, 2.5]),
        ("sep=;\ny;x\n1;,5\n1;+2\n", None, [0.5, 2.0]),
    ] {
        assert_eq!(column_x(text, decimal).unwrap().unwrap(), expected, "{text}");
    }
    assert_eq!(column_x("y,x\n1,18-24\n1,25-34\n1,65+\n", None).unwrap(), None);
}

#[test]
fn no_column_shifts() {
    for text in [
        "y, x, n\n1, 50, \"a, b\"\n2, 70, \"c, d\"\n",
        "x\n\"1\",50\n\"2\",70\n",
        "x\n1\t50\n2\t70\n",
        "ID,y,x\n1,4,50,\n2,3,70,\n",
        "y,x\n4,50,\n3,70,\n",
        "y,x,n\n1,50,\"seen twice\nred, green, blue\"\n2,70,\n",
        "y,n,x,,\n1,\"a\nc, d\",50\n2,\"\"\"\",70,,odd\n",
    ] {
        assert_eq!(column_x(text, None).unwrap().unwrap(), [50.0, 70.0], "{text}");
    }
}

#[test]
fn a_code_for_missing_may_have_zeros_after_it() {
    let conventions = Conventions { decimal: None, missing: vec!["-99".to_owned()] };
    let table = table(b"y;x\n1;-99\n1;-99,0\n1;-990\n1;-99,5\n", conventions).unwrap();
    assert!(table.cells(1).eq([None, None, Some("-990"), Some("-99,5")]));
}

#[test]
fn what_is_ambiguous_or_broken_is_named() {
    for (text, expected) in [
        ("y,x\n1,\"1,234\"\n1,987\n", "line 2, column 2 (\"x\"): \"1,234\" is ambiguous"),
        ("y;x\n1;987\n1;1.234\n", "line 3, column 2 (\"x\"): \"1.234\" is ambiguous"),
        ("y;x\n1;987\n1;1,234\n", "is ambiguous"),
        ("y;x\n1;2,5\n1;1.234\n", "is ambiguous"),
        ("y;x\n1;2,5\n1;3.5\n", "\"3.5\" has another decimal mark than \"2,5\" on line 2"),
        (
            "t\r\n\r\ny,x\r\n\"a\r\nb\",1\r\n\r\n1,2\r\n1,n/a\r\n",
            "line 8, column 2 (\"x\"): \"n/a\" is not a number",
        ),
        ("y,x\n1,low\n1,high\n1,7\n", "line 4, column 2 (\"x\"): \"7\" is a number"),
        ("y,x\n1,1\n1,Inf\n", "\"Inf\" is not a finite number"),
        ("y,x\n1,-inf\n1,1\n1,-inf\n", "drops every such row"),
        ("y,x\n1,1e999\n", "too large"),
        ("y,x\n1,5%\n1,7%\n", "not a plain number"),
        ("y,x\n1,2\n1,2,5\n3,4\n", "line 3, column 3: this row has 3 cells"),
        ("y,x\n1,2,5\n1,3,5\n", "line 2, column 3: this row has 3 cells"),
        ("y,x\na,2,5\na,3,5\n", "not row names"),
        ("y,x\n5,2,\n3,4,odd\n5,6,\n", "line 3, column 3: this row has 3 cells"),
        ("y,x,note\n\"1\",5,2,\n\"2\",3,4,\n", "if they begin with row names"),
        ("y\tx\tn\n1\t2\t\"\n3\t4\t\"\n", "line 2, column 3: a quote opens here"),
        ("y,x,n\n1,2,\"5\\\"\"\n", "must be doubled"),
        ("y,n,x\n1,\"bo,2\n3,\"cy\",4\n", "line 2, column 2: a quote opens here"),
        ("y,n,x\n0,a,1\n1,\",2\n3,\",4\n", "line 3, column 2: a quote opens here"),
        ("y,x\n1,2\n3,\"4", "line 3, column 2: a quote opens here"),
        ("y,x\n\"1,5\",987\n\"2,5\",1.234\n", "\"1.234\" is ambiguous"),
        ("id,y,x\na,1,2\nTotal,1,2\nSource: us,,\n", "line 3, column 1 (\"id\"): \"Total\""),
        ("y,x\n1,2\n3,4\nSource: us\n", "line 4, column 2: this row has 1 cell"),
        ("y,x,note\n1,2,\"oops\n3,4,b\n", "line 2, column 3: a quote opens here"),
        (
            "id,y,x\na,1,2\nb,1,2\nTotal,2,4\n",
            "line 4, column 1 (\"id\"): \"Total\" marks a row of totals",
        ),
        ("x,y,x\n1,2,3\n", "columns 1 and 3 are both named"),
        ("y my x\n1 2\n", "separate the columns"),
        ("y x\nNew York 2\nRome 3\n", "line 2, column 3: this row has 3 cells"),
        ("y,x\n", "no rows under its header"),
        (" \n,,\n", "no "),
        ("PK\u{3}\u{4}\0\0", "not text"),
    ] {
        let message = column_x(text, None).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn random_bytes_never_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut read = 0;
    for _ in 0..10_000 {
        let mut bytes = b"y,x\n1,2.5\n\"a\",3\n".to_vec();
        for _ in 0..random.usize(..6) {
            bytes.insert(
                random.usize(..=bytes.len()),
                *random.choice(b"xy,;\t\"\n\r .-e1\0\xe2\xff\xfe").unwrap(),
            );
        }
        if let Ok(table) = table(&bytes, Conventions::default()) {
            let columns =
                (0..table.columns.len()).filter_map(|column| table.numbers(column).ok().flatten());
            read += columns.inspect(|values| assert_eq!(values.len(), table.rows())).count();
        }
    }
    assert!(read > 1000);
}

#[test]
fn no_character_row_or_line_is_lost_between_pieces() {
    let note = "é".repeat(500);
    let row = format!("1,2, \"{note}\r\n\"\"b\"\r\n");
    let rows = pieces::LENGTH / row.len() + 3;
    // The first cut falls in a character, in a line break within quotes, and in one between rows.
    for place in [8, row.find('\n').unwrap(), row.len() - 1] {
        let padding = (pieces::LENGTH - "y,x,n\r\n".len() - place) % row.len();
        let text = format!("y,x,n{}\r\n{}", " ".repeat(padding), row.repeat(rows));
        let table = table(text.as_bytes(), Conventions::default()).unwrap();
        assert!(table.lines.iter().copied().eq((1..=rows).map(|row| 2 * row)));
        assert!(table.cells(2).all(|cell| cell == Some(&format!("{note}\n\"b"))));
    }
}

#[test]
fn a_column_that_is_already_numbers_still_shows_the_decimal_mark() {
    let mut table = table(b"y;x\n0.5;1.234\n1;2.345\n", Conventions::default()).unwrap();
    table.keep(&BTreeSet::from([0, 1]));
    assert_eq!(table.numbers(1).unwrap().unwrap(), [1.234, 2.345]);
}
