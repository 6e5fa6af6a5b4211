//! Array files written byte by byte, and downloads from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use nsf_base::sha256;
use nsf_data::{Array, write_hdf5};
use nsf_datasets::{ArrayFile, Manifest};

/// A MAT v5 file with one 2 × 3 × 2 array `X`, whose entry (i, j, k) is 100i + 10j + k.
fn mat_file() -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let mut body = words(&[6, 8, 6, 0, 5, 12, 2, 3, 2, 0, 1, 1, u32::from(b'X'), 0, 9, 96]);
    for (k, j, i) in (0..12).map(|index| (index / 6, index / 2 % 3, index % 2)) {
        body.extend(f64::from(100 * i + 10 * j + k).to_le_bytes());
    }
    [
        format!("{:116}", "MATLAB 5.0 MAT-file").as_bytes(),
        &[0; 8],
        b"\x00\x01IM",
        &words(&[14, body.len() as u32]),
        &body,
    ]
    .concat()
}

#[test]
fn a_mat_array_comes_back_with_its_last_axis_fastest() {
    let file = ArrayFile::from_bytes(Path::new("x.mat"), mat_file()).unwrap();
    let expected = [0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121].map(f64::from);
    assert_eq!(file.read("X").unwrap(), Array::new(&[2, 3, 2], expected.to_vec()));
    assert!(format!("{:#}", file.read("Y").unwrap_err()).contains(r#"only ["X"]"#));
}

#[test]
fn an_int32_array_is_read_and_does_not_hide_the_others() {
    let words = [14, 56, 6, 8, 12, 0, 5, 8, 1, 2, 0x1_0001, i32::from(b'N'), 5, 8, -70_000, 3];
    let element: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&element).unwrap();
    let body = encoder.finish().unwrap();
    let compressed = [&15u32.to_le_bytes()[..], &(body.len() as u32).to_le_bytes(), &body].concat();
    for element in [element, compressed] {
        let mut bytes = mat_file();
        bytes.splice(128..128, element);
        let file = ArrayFile::from_bytes(Path::new("x.mat"), bytes).unwrap();
        assert_eq!(file.read("N").unwrap(), Array::new(&[1, 2], vec![-70_000.0, 3.0]));
        assert_eq!(file.read("X").unwrap().shape, [2, 3, 2]);
    }
}

#[test]
fn hdf5_arrays_round_trip_and_a_file_cut_anywhere_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let (path, array) = (directory.path().join("x.h5"), Array::new(&[2, 2], vec![1.0, 2.0, 3.0, 4.5]));
    write_hdf5(&path, &[("h=0.5/X", &array), ("X", &array)]).unwrap();
    assert_eq!(ArrayFile::open(&path).unwrap().read("h=0.5/X").unwrap(), array);

    for whole in [mat_file(), std::fs::read(&path).unwrap()] {
        let truth = ArrayFile::from_bytes(&path, whole.clone()).unwrap().read("X").unwrap();
        for length in 0..whole.len() {
            match ArrayFile::from_bytes(&path, whole[..length].to_vec()).and_then(|file| file.read("X")) {
                Ok(read) => assert_eq!(read, truth),
                Err(error) => assert!(error.to_string().contains("x.h5")),
            }
        }
    }
}

/// Answers one request with `body`, and returns its address.
fn serve(status: &'static str, body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/file", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let stream = listener.accept().unwrap().0;
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        write!(&stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    address
}

fn manifest(addresses: &[String]) -> Manifest {
    Manifest::parse(&format!(
        "a/b: {{ sha256: {}, addresses: {addresses:?}, licence: x, credit: y }}",
        sha256(b"right")
    ))
    .unwrap()
}

#[test]
fn a_download_tries_each_address_and_is_then_found_on_disk() {
    let directory = tempfile::tempdir().unwrap();
    let manifest = manifest(&[serve("404 Not Found", ""), serve("200 OK", "wrong"), serve("200 OK", "right")]);
    for _ in 0..2 {
        assert_eq!(
            manifest.fetch_file_from("a/b", None, directory.path()).unwrap(),
            (directory.path().join("a/b"), b"right".to_vec())
        );
    }
}

#[test]
fn a_failed_download_says_what_to_do_and_leaves_no_file() {
    let (directory, address) = (tempfile::tempdir().unwrap(), serve("200 OK", "wrong"));
    let message = manifest(std::slice::from_ref(&address))
        .fetch_file_from("a/b", None, directory.path())
        .unwrap_err()
        .to_string();
    for needed in [address, sha256(b"right"), directory.path().join("a/b").display().to_string()] {
        assert!(message.contains(&needed), "{message}");
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn sha256_matches_the_standard_test_vector() {
    assert_eq!(sha256(b"abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}
