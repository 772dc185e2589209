const curves = JSON.parse(document.getElementById("curves").textContent);
const controls = document.getElementById("controls");

function draw() {
  const axis = controls.axis.value;
  const traces = curves.flatMap((curve) => {
    const line = { x: curve[axis], mode: curve.cost.length < 40 ? "lines+markers" : "lines" };
    const training = { ...line, y: curve.cost, name: curve.label };
    const validation = { ...line, y: curve.validation_cost, name: "validation", line: { dash: "dot" } };
    return curve.chosen && curve.validation_cost.some((cost) => cost !== null) ? [training, validation] : [training];
  });
  const layout = {
    margin: { t: 20, r: 10, b: 45, l: 70 },
    xaxis: { title: { text: axis } },
    yaxis: { title: { text: "cost" }, type: controls.scale.value, exponentformat: "e" },
  };
  Plotly.react("cost", traces, layout, { responsive: true, displaylogo: false });
}

controls.addEventListener("change", draw);
draw();
