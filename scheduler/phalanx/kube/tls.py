"""TLS for the API server and for extenders."""

import ssl


def tls_context(
    ca_file: str | None, ca_data: str | None, cert_file: str | None, key_file: str | None, verify: bool
) -> ssl.SSLContext:
    """Raises ValueError, saying which part could not be loaded."""
    try:
        context = ssl.create_default_context(cafile=ca_file, cadata=ca_data)
    except OSError as error:
        cause = _cause(error, "it is not PEM")
        raise ValueError(f"the certificate authority could not be loaded: {cause}") from None
    # On from Python 3.13, and stricter than the certificates of many clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if cert_file:
        try:
            # With no password, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            cause = _cause(error, "it is not PEM, or its key is encrypted or is not its own")
            raise ValueError(f"the client certificate could not be loaded: {cause}") from None
    return context


def _cause(error: OSError, if_unreadable: str) -> str:
    return if_unreadable if isinstance(error, ssl.SSLError) else error.strerror or str(error)
