//! RSA signatures over SHA-1. They are SNS's default, and aws-lc-rs does not make them.
//!
//! OpenSSL signs seven times as fast as the `rsa` crate, but takes minutes to build. So it is a
//! default feature, which a first build can leave out.

#[cfg(not(feature = "openssl"))]
pub use in_rust::Sha1Key;
#[cfg(feature = "openssl")]
pub use with_openssl::Sha1Key;

#[cfg(feature = "openssl")]
mod with_openssl {
    use openssl::error::ErrorStack;
    use openssl::hash::MessageDigest;
    use openssl::pkey::{PKey, Private};
    use openssl::sign::Signer;

    pub struct Sha1Key(PKey<Private>);

    impl Sha1Key {
        pub fn from_pkcs8(der: &[u8]) -> Result<Self, ErrorStack> {
            PKey::private_key_from_pkcs8(der).map(Self)
        }

        pub fn sign(&self, text: &str) -> Result<Vec<u8>, ErrorStack> {
            Signer::new(MessageDigest::sha1(), &self.0)?.sign_oneshot_to_vec(text.as_bytes())
        }
    }
}

#[cfg(any(test, not(feature = "openssl")))]
mod in_rust {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    use rsa::pkcs8::{self, DecodePrivateKey};

    /// What precedes a SHA-1 digest in a PKCS #1 signature (RFC 8017, section 9.2).
    const SHA1_INFO: [u8; 15] =
        [0x30, 0x21, 0x30, 0x09, 0x06, 0x05, 0x2b, 0x0e, 0x03, 0x02, 0x1a, 0x05, 0x00, 0x04, 0x14];

    pub struct Sha1Key(rsa::PrivateKey);

    impl Sha1Key {
        pub fn from_pkcs8(der: &[u8]) -> pkcs8::Result<Self> {
            rsa::PrivateKey::from_pkcs8_der(der).map(Self)
        }

        pub fn sign(&self, text: &str) -> rsa::Result<Vec<u8>> {
            let padding = rsa::Pkcs1v15Sign { hash_len: None, prefix: SHA1_INFO.into() };
            self.0.sign(padding, digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()).as_ref())
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, UnparsedPublicKey};

    #[test]
    fn a_third_library_verifies_what_either_build_signs() {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        let (der, algorithm) = (key.serialize_der(), &RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY);
        let public = UnparsedPublicKey::new(algorithm, key.public_key_raw());
        for signature in [
            super::Sha1Key::from_pkcs8(&der).unwrap().sign("text").unwrap(),
            super::in_rust::Sha1Key::from_pkcs8(&der).unwrap().sign("text").unwrap(),
        ] {
            assert!(public.verify(b"text", &signature).is_ok());
            assert!(public.verify(b"other", &signature).is_err());
        }
    }
}
