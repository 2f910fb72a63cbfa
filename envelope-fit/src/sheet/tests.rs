use super::*;

#[test]
fn a_few_western_accents_are_read_as_windows_1252_however_often_they_recur() {
    let words =
        "Zürich,España,São Paulo,Besançon,£5,5 €,µg,µg/m³,°C,Tromsø,naïve,così,œuf,18–24,½,Þór";
    for (word, rows) in words.split(',').flat_map(|word| [(word, 1), (word, 200)]) {
        let text = format!("y,g\n{}", format!("1,{word}\n").repeat(rows));
        let bytes = encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
        assert_eq!(text::decode(bytes, "f.csv", None).unwrap().content, text);
    }
}

#[test]
fn an_encoding_that_is_as_likely_is_offered() {
    let bytes = encoding_rs::WINDOWS_1250.encode("y,g\n1,Łódź\n2,Kraków\n3,Gdańsk\n").0;
    let warning =
        text::decode(bytes.into_owned(), "f.csv", None).unwrap().warning.unwrap().to_string();
    assert!(
        warning.contains("should read \"Łódź\", give `SheetReader::encoding(\"windows-1250\")`"),
        "{warning}"
    );
}

#[test]
fn utf16_needs_no_mark() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = "y,g\r\n1,Омск\r\n".encode_utf16().flat_map(order).collect();
        assert_eq!(text::decode(bytes, "f.csv", None).unwrap().content, "y,g\n1,Омск\n");
    }
}

#[test]
fn a_stray_byte_in_utf8_is_refused_with_its_line() {
    for (bytes, line) in [
        (&b"y,g\n1,caf\xc3\xa9\n2,caf\xe9\n"[..], "line 3"),
        (b"y,g\r\xa01,a\r2,caf\xc3\xa9\r", "line 2"),
        (b"y,g\r\n1,caf\xc3\xa9\r\n2,b\r\n3,caf\xc3", "line 4"),
        (b"\xef\xbb\xbfy,g\n1,\xff\n", "line 2"),
    ] {
        let message = text::decode(bytes.to_vec(), "f.csv", None).err().unwrap().to_string();
        assert!(message.contains(&format!("{line}: this is not valid UTF-8")), "{message}");
        assert!(message.contains("`SheetReader::encoding`"));
    }
}
