use super::*;
use encoding_rs::{GBK, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252, WINDOWS_1253, WINDOWS_1254};

#[test]
fn a_few_western_accents_are_read_as_windows_1252_however_often_they_recur() {
    let words =
        "Zürich,España,São Paulo,Besançon,£5,5 €,µg,µg/m³,°C,Tromsø,naïve,così,œuf,18–24,½,Þór";
    for (word, rows) in words.split(',').flat_map(|word| [(word, 1), (word, 200)]) {
        let text = format!("y,g\n{}", format!("1,{word}\n").repeat(rows));
        let bytes = WINDOWS_1252.encode(&text).0.into_owned();
        let decoded = text::decode(bytes, "f.csv", None).unwrap();
        assert_eq!(decoded.content, text);
        assert!(
            decoded
                .reading
                .warning
                .is_none_or(|warning| warning.to_string().contains("should read"))
        );
    }
}

#[test]
fn an_encoding_that_is_as_likely_is_offered() {
    let bytes = WINDOWS_1250.encode("y,g\n1,Łódź\n2,Kraków\n3,Gdańsk\n").0;
    let warning = text::decode(bytes.into_owned(), "f.csv", None)
        .unwrap()
        .reading
        .warning
        .unwrap()
        .to_string();
    assert!(
        warning.contains("should read \"Łódź\", give `SheetReader::encoding(\"windows-1250\")`"),
        "{warning}"
    );
}

/// Saves one row for each of the cells, and returns that text with what is read back.
fn round_trip(cells: &[&str], encoding: &'static Encoding) -> (String, DecodedText) {
    let rows: String = cells.iter().map(|cell| format!("1,{cell}\n")).collect();
    let text = format!("y,g\n{rows}");
    let decoded = text::decode(encoding.encode(&text).0.into_owned(), "f.csv", None).unwrap();
    (text, decoded)
}

#[test]
fn enough_polish_or_turkish_words_outweigh_the_western_hint() {
    let polish = "Łódź Gdańsk Wrocław Poznań Białystok Częstochowa Toruń Bielsko-Biała Płock Elbląg \
        Wałbrzych Włocławek Grudziądz Słupsk Jastrzębie Sącz Piła Mysłowice Inowrocław Suwałki Głogów \
        Chełm Zamość Łomża Ełk Przemyśl Świdnica Będzin Kędzierzyn Ostrołęka Świnoujście Puławy Kołobrzeg \
        Dębica Żory Oświęcim Bolesławiec Mława Iława Żywiec Oleśnica Lębork Jarosław Łowicz";
    let turkish = "İstanbul İzmir Şanlıurfa Diyarbakır Eskişehir Muğla Aydın Balıkesir Tekirdağ Elazığ \
        Ağrı Iğdır Kırşehir Nevşehir Niğde Uşak Muş Şırnak Çankırı Bartın Adıyaman Kırıkkale Kırklareli \
        Gümüşhane Kahramanmaraş Kadıköy Beşiktaş Şişli Beyoğlu Bakırköy Sarıyer Bağcılar Ataşehir Çeşme \
        Kuşadası Karşıyaka Ayvalık Bandırma Ereğli İnegöl İskenderun Akşehir Altındağ Kızıltepe";
    for (towns, encoding) in [(polish, WINDOWS_1250), (turkish, WINDOWS_1254)] {
        let towns: Vec<_> = towns.split(' ').collect();
        for (count, is_right, has_warning) in
            [(19, false, true), (20, true, true), (44, true, false)]
        {
            let (text, decoded) = round_trip(&towns[..count], encoding);
            assert_eq!(decoded.content == text, is_right, "{count} towns in {encoding:?}");
            assert_eq!(
                decoded.reading.warning.is_some(),
                has_warning,
                "{count} towns in {encoding:?}"
            );
        }
    }
}

#[test]
fn long_western_files_stay_western() {
    // Without the hint, the detector takes many such cells for Polish.
    let amounts: Vec<_> =
        (0..300).flat_map(|k| [format!("£{k}"), format!("{k} m³"), format!("{k}½")]).collect();
    let amounts: Vec<_> = amounts.iter().map(String::as_str).collect();
    let portuguese = "São Japão Butão Omã Irã Sudão Gabão Camarões União Reunião Salomão Vietnã Armênia \
        Romênia Quênia Iêmen Paquistão Maranhão Ribeirão Conceição Viamão Jaboatão Cubatão Catalão";
    let danish = "København Helsingør Hillerød Næstved Køge Holbæk Sønderborg Hjørring Nørresundby \
        Birkerød Ølstykke Smørumnedre Solrød Nykøbing Værløse Brøndby Rødovre Allerød Dragør Tønder Sæby";
    for cells in [amounts, portuguese.split(' ').collect(), danish.split(' ').collect()] {
        let (text, decoded) = round_trip(&cells, WINDOWS_1252);
        assert_eq!(decoded.content, text);
    }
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

/// Returns the remarks about a file, or its error.
fn said_of(reader: &SheetReader, bytes: &[u8]) -> String {
    let mut remarks = Vec::new();
    match reader.read("f.csv", bytes).and_then(|sheet| sheet.into_table(&["y"], &mut remarks)) {
        Ok(_) => remarks.iter().map(|remark| format!("{remark}\n")).collect(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_mixture_of_utf8_and_another_encoding_is_named() {
    for (unicode, legacy, encoding) in [
        ("Zürich", "Zürich", WINDOWS_1252),
        ("é", "Genève", WINDOWS_1252),
        ("Gdańsk", "Zürich", WINDOWS_1252),
        ("Омск", "Казань", WINDOWS_1251),
        ("北京", "上海", GBK),
    ] {
        for (unicode_rows, legacy_rows) in [(1, 2), (10, 15), (15, 10), (1, 500)] {
            let mut bytes =
                format!("y,g\n{}", format!("1,{unicode}\n").repeat(unicode_rows)).into_bytes();
            bytes.extend(encoding.encode(&format!("1,{legacy}\n")).0.repeat(legacy_rows));
            for reader in [SheetReader::new(), SheetReader::new().encoding(encoding.name())] {
                let said = said_of(&reader, &bytes);
                assert!(said.contains(mixture::ADVICE) && !said.contains("should read"), "{said}");
            }
        }
    }
}

#[test]
fn cells_that_are_utf8_by_chance_are_no_mixture() {
    for (text, encoding) in [
        ("Так\nНі\nЕё\n", WINDOWS_1251),
        ("男\n女\n茅\n", GBK),
        ("NESTLÉ®\nZürich\n", WINDOWS_1252),
        ("Úžice\nPlzeň\n", WINDOWS_1250),
    ] {
        assert!(mixture::warning(&encoding.encode(text).0, encoding).is_none(), "{text}");
    }
}

#[test]
fn short_words_of_another_script_are_not_misread_in_silence() {
    for (cells, encoding) in [
        (["да", "нет"], WINDOWS_1251),
        (["муж", "жен"], WINDOWS_1251),
        (["男", "女"], GBK),
        (["ναι", "όχι"], WINDOWS_1253),
    ] {
        let (text, decoded) = round_trip(&cells, encoding);
        assert!(
            decoded.reading.encoding != WINDOWS_1252 || decoded.reading.warning.is_some(),
            "{text}"
        );
        let bytes = encoding.encode(&text).0;
        let said = said_of(&SheetReader::new(), &bytes);
        assert!(said.contains("name the encoding with `SheetReader::encoding`."), "{said}");
        let said = said_of(&SheetReader::new().encoding(encoding.name()), &bytes);
        assert_eq!(said, format!("The file was read as {}.\n", encoding.name()));
    }
}
