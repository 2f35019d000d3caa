// Why a photo failed, in words for someone who chose a file rather than wrote a program.

const FORMATS = "Choose a JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF file.";
// The server also guesses at programmers' mistakes, such as a path in place of a file.
const KIND = /looks like (an SVG drawing|a PDF document|a video|JPEG XL|a Photoshop document|an archive)/;

/** A title and a text. */
export function inPlainWords({ status, code, message }) {
  switch (code) {
    case "image_unrecognised": {
      const kind = KIND.exec(message)?.[1];
      return ["Not a photo", `${kind ? `This file is ${kind}.` : "This file can't be read as a photo."} ${FORMATS}`];
    }
    case "image_empty":
      return ["Not a photo", `This file is empty. ${FORMATS}`];
    case "image_truncated":
      return ["Damaged photo", "The end of this file is missing. Copy or download it again."];
    case "image_corrupt":
      return ["Damaged photo", "This file is damaged, or of a rare kind. Try saving it as a JPEG or PNG."];
    case "file_too_large":
    case "image_too_large":
      return ["Too large", message];
    default:
      return [status < 500 ? "This file was refused" : "The server failed", message];
  }
}
