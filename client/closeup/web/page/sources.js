// The ways in for a photo: chosen, dropped, pasted or taken.

import { byId, element, toast } from "./dom.js";

async function openCamera(add) {
  // Browsers offer a live camera only to localhost and HTTPS. A phone's own app works anywhere.
  if (!navigator.mediaDevices) return byId("capture").click();
  const [dialog, video, shutter] = ["camera", "video", "shutter"].map(byId);
  let stream;
  try {
    const wanted = { facingMode: "environment", width: { ideal: 1920 } };
    stream = await navigator.mediaDevices.getUserMedia({ video: wanted });
  } catch (error) {
    const isDenied = error.name === "NotAllowedError";
    return toast(isDenied ? "The browser wasn't allowed to use the camera." : "No camera is available.");
  }
  const stop = () => stream.getTracks().forEach((track) => track.stop());
  if (dialog.open) return stop();
  dialog.onclose = stop;
  shutter.disabled = true;
  video.onloadeddata = () => {
    shutter.disabled = false;
    shutter.focus();
  };
  shutter.onclick = () => {
    const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => add([new File([blob], "camera.jpg")]), "image/jpeg", 0.92);
    dialog.close();
  };
  video.srcObject = stream;
  dialog.showModal();
}

/** Calls `add` with each list of files. */
export function listenForPhotos(add) {
  for (const input of ["files", "capture"].map(byId)) {
    input.addEventListener("change", () => {
      if (input.files.length) add([...input.files]);
      // Or choosing the same file again would be no change.
      input.value = "";
    });
  }
  const actions = { choose: () => byId("files").click(), camera: () => openCamera(add) };
  for (const button of document.querySelectorAll("[data-action]")) {
    button.addEventListener("click", actions[button.dataset.action]);
  }

  const take = (event, { files }) => {
    event.preventDefault();
    if (files.length) add([...files]);
    else toast("That is text or a link. Copy the picture itself, or save it first.");
  };
  const setDragging = (isDragging) => document.body.classList.toggle("dragging", isDragging);
  addEventListener("paste", (event) => take(event, event.clipboardData));
  addEventListener("dragover", (event) => {
    event.preventDefault();
    setDragging(true);
  });
  addEventListener("dragleave", (event) => setDragging(Boolean(event.relatedTarget)));
  addEventListener("drop", (event) => {
    setDragging(false);
    take(event, event.dataTransfer);
  });
}
