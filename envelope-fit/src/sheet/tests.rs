use super::*;
use encoding_rs::{WINDOWS_1250, WINDOWS_1252, WINDOWS_1254};

#[test]
fn a_few_western_accents_are_read_as_windows_1252_however_often_they_recur() {
    let words =
        "Zürich,España,São Paulo,Besançon,£5,5 €,µg,µg/m³,°C,Tromsø,naïve,così,œuf,18–24,½,Þór";
    for (word, rows) in words.split(',').flat_map(|word| [(word, 1), (word, 200)]) {
        let text = format!("y,g\n{}", format!("1,{word}\n").repeat(rows));
        let bytes = WINDOWS_1252.encode(&text).0.into_owned();
        assert_eq!(text::decode(bytes, "f.csv", None).unwrap().content, text);
    }
}

#[test]
fn an_encoding_that_is_as_likely_is_offered() {
    let bytes = WINDOWS_1250.encode("y,g\n1,Łódź\n2,Kraków\n3,Gdańsk\n").0;
    let warning =
        text::decode(bytes.into_owned(), "f.csv", None).unwrap().warning.unwrap().to_string();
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
            assert_eq!(decoded.warning.is_some(), has_warning, "{count} towns in {encoding:?}");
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
